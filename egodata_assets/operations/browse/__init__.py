"""Filters, counts, sorts and searches the episodes of a whole lake, in memory."""
