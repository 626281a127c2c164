"""Turns a take's motion into a robot's: retargets hands and handheld grippers, and converts and tests actions."""
