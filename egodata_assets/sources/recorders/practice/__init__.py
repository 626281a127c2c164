"""Small drawn recordings with planted flaws, on which the manual's guides run. They are no use for training."""
