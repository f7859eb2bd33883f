"""What random play and the table of known games say about an env: its sides, its kind, its teams and its pipeline."""
