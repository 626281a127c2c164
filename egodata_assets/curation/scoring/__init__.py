"""Ranks demonstrations by comparing each with the others of its task and robot."""
