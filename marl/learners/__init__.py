"""The algorithms, one file each, on the interface in `base`."""
