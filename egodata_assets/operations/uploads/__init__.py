"""Brings in what a person sends from a browser, or names by an address."""
