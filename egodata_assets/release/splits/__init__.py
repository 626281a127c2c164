"""Train, validation and test: what must stay together, where it goes, and a check that nothing leaked."""
