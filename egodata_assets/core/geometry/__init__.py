"""Rotations, named transforms, lenses, and where a pixel goes in an export."""
