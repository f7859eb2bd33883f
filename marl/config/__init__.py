"""A run's settings, from defaults, what is picked for the env, a preset and the user; and whether they fit."""
