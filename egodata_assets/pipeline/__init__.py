"""Runs a capture through the declared stages, and finds the captures that are stale."""
