"""The facts: a table with what a plan needs to know of each capture, so that it opens no capture's records."""
