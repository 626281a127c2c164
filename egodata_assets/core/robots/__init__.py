"""Embodiments: their files, their kinematics, and conversions between kinds of action."""
