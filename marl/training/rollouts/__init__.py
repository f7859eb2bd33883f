"""Rollout workers on Ray. They play whole fragments, which the trainer's loop then goes through step by step."""
