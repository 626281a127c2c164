"""Maintains the lake: erasure, integrity checks, repairs and garbage collection."""
