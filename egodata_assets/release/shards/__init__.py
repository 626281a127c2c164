"""Shards: the pieces of a large release's export and proof. Each is a stored step that any worker can do."""
