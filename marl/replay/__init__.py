"""Experience: each seat's stream with every frame stored once, and the ways of reading it back."""
