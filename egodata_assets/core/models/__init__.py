"""Pretrained models: what they are, and where their files come from."""
