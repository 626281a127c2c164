"""The `egodata` command: parse, launch, print."""
