"""What happens to one take, from its arrival to its episodes."""
