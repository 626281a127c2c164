"""Work across episodes, such as finding duplicates."""
