"""Puts several robot datasets on one layout, and finds the features in which they disagree."""
