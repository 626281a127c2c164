"""The fault run: captures go through a deployment while its parts are broken. `make chaos` runs it."""
