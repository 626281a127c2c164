"""Training examples on top of LeRobot's loader."""
