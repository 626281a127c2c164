"""Finds and repairs damage in the lake, and collects garbage. All of these walk the whole lake."""
