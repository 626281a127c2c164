"""Search of footage by what it shows, and by its tasks and labels."""
