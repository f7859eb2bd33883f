"""Self-play Pong against the cartridge's own player. Target: 60% of 20 games won, for each seed, within 30 minutes."""

from common import learning_runs, marl, show

for run in learning_runs(__doc__, "pong", minutes=3, seeds=(0, 1, 2)):
    show("against console", marl("match", run, "console", "--games", 20))
