"""Estimates the wearer's hands from plain video, with Google's palm and hand-landmark models."""
