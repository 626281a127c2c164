"""Erasure, the one exception to writing once: finds everything that a capture left in the lake, and removes it."""
