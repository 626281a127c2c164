"""What happens to many episodes at once: splits, exports, proofs and approval."""
