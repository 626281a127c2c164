"""The sorting example: a simulated arm puts one of three similar parts into a named bin."""
