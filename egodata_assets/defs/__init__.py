"""Dagster's view of the product. Everything here calls a stage and reports its records."""
