"""Puts segmentation on the export's steps: maps in which each pixel is the id of a class or an object."""
