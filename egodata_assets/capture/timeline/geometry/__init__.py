"""A take's calibrations and frames, and the features that are made with them."""
