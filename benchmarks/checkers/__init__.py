"""Compares `egodata check` with other checkers on planted faults, and times it."""
