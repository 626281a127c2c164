"""Releases of many episodes: their plans, splits, exports, proofs and approval."""
