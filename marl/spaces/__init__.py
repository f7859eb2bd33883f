"""Observation and action spaces as plain data, and the codec between an env's actions and a network's outputs."""
