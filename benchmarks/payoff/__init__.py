"""Whether curation trains a better policy: `make payoff`."""
