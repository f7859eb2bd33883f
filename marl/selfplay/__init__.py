"""Self-play: the pool of frozen snapshots, how the learner fares against each, and whom it meets next."""
