"""People's work on captures: hand-off to annotators, their labels, guidelines, and the review page."""
