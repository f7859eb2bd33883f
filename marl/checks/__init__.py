"""What `marl check` looks for in an env."""
