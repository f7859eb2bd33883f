"""Playing episodes to judge players: matches, evaluation, and their intervals."""
