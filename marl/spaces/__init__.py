"""Observation and action spaces: their leaves, and the codec between an action and a network's output."""
