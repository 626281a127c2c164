"""Hands footage to annotators, imports their labels, and publishes guidelines."""
