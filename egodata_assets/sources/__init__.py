"""Where data comes from: readers of recorded files, importers of labels, and recorders that generate data."""
