"""A capture's labels: their history, guideline migrations, estimates, reviews and annotator agreement."""
