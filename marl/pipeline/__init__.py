"""Preprocessing: from a raw observation to a network's input."""
