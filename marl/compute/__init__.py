"""Devices, threads and precision, and functions captured as graphs."""
