"""Tree search over copies of a turn-based env, and the checks that an env may be searched."""
