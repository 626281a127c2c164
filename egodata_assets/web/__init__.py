"""The web app's server. Its front end is built from `frontend/` into `static/`."""
