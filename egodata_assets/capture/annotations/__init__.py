"""A capture's labels: their history, what a guideline does to them, estimates, and how far annotators agree."""
