"""Recorders, which run a game engine or a simulator and write sessions that can be ingested."""
