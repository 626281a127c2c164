"""Where data comes from: readers of recorded files, and recorders that make them."""
