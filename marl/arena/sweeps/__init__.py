"""Sweeps: a grid of settings and seeds, trained and then compared."""
