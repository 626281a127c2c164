"""Finds what must not be seen or heard, hides it, checks that it is hidden, and keeps people's decisions on it."""
