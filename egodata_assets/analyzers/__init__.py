"""Analyzers measure a camera's frames, and each stores a table. A new one is one module, here or in a plug-in."""
