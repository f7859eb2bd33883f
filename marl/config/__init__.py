"""Resolves a run's settings from defaults, picks for the env, a preset and the user, and checks that they fit."""
