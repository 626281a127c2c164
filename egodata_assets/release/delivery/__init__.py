"""The files that describe a release to its buyer: card, dictionary, evidence, Croissant and checksums."""
