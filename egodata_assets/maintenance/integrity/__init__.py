"""Finds damage in the lake, mends what can be mended, and removes what nothing refers to. These do walk the lake."""
