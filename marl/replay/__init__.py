"""The trajectory buffer, and the ways of sampling it."""
