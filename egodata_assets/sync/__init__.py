"""Finds how two clocks relate from what both recorded, and says so when it cannot be told."""
