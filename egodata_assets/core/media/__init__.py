"""Decoding, fitting, encoding and splicing video."""
