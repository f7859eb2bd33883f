"""Atari behind the `Family` interface: the emulator's fast path, scoring, sprites and the facts of each game."""
