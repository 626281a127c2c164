"""Proposes the steps of an episode, and names them."""
