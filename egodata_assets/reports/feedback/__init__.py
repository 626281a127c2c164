"""Imports training runs and their trials, traces failures to data, and plans what to collect."""
