"""Measures how a take's clocks relate, and tests what its sources state about them."""
