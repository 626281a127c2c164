"""Erasure, the one exception to writing once. It works out all that a capture left in the lake, and removes it."""
