"""Pong with one DQN policy a seat. Target: each beats `random` in 90% of games, within 20 minutes."""

from common import learning_runs, marl, show_by_seat

flags = ("--algo", "dqn", "--set", "mapping.mode=per-agent")
for run in learning_runs(__doc__, "pong", *flags, minutes=2):
    show_by_seat("against random", marl("match", run, "random", "--games", 40))
