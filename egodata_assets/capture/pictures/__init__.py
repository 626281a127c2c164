"""Interprets a camera's frame measurements: freezes, its true frame rate, and the cause of each bad frame."""
