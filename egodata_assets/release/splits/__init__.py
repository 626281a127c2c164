"""Splits a release into train, validation and test, keeps related captures together, and checks for leakage."""
