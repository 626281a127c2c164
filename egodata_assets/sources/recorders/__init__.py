"""Recorders play a real engine and write sessions that the readers take."""
