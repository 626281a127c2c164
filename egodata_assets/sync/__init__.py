"""Estimates the offset and drift between two clocks from signals that both recorded."""
