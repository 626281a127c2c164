"""Analyzers measure a camera's frames, and each stores a table."""
