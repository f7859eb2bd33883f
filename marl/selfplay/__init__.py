"""Self-play: the pool of snapshots, their payoffs, opponent sampling and matchmaking."""
