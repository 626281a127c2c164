"""The processing of one take, from its arrival to its episodes."""
