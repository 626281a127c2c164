"""Decides which analyzers a take needs, runs the missing ones in one decode, and joins their tables to it."""
