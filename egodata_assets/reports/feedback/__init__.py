"""Training runs and their trials: importing them, tracing failures to data, and planning what to collect."""
