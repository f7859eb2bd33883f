"""Self-play Pong against the cartridge's own player and scripted followers, none of which it has met.

Targets for each seed: 90% of 20 games won against `console` within 10 minutes; within 30, a mean margin of +15 against
it, and of +10 from each seat against the followers.
"""

from common import HERE, learning_runs, marl, show, show_by_seat

for run in learning_runs(__doc__, "pong", minutes=10, seeds=(0, 1, 2)):
    show("against console", marl("match", run, "console", "--games", 20))
    for follower in ("steady", "hard_hitting"):
        show_by_seat(f"against the {follower} follower", marl("match", run, f"{HERE}/followers.py:{follower}"))
