"""Many env copies as one array of seats."""
