"""Detects private content, redacts it, checks the result, and records people's decisions about it."""
