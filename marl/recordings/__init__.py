"""Recorded play: episodes as the env gave them, their files, and wrappers that record any env loop."""
