"""A take's calibrations and coordinate frames, and the features computed from them."""
