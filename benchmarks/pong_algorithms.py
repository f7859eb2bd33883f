"""Self-play Pong with the algorithm that `--algo` names.

Targets for `rainbow` and `bootstrap`, within 20 minutes: 90% of games won against `random`, and against the run's own
first snapshot from 2 minutes on. To meet the default learner, match the run folder against one from pong_console.py.
"""

import json

from common import learning_runs, marl, show

for run in learning_runs(__doc__, "pong", minutes=8):
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    two_minutes = next(record["step"] for record in records if record["seconds"] >= 120)
    snapshot = min(step for file in run.glob("snapshots/*") if (step := int(file.stem)) >= two_minutes)
    opponents = {"random": "random", f"its snapshot of step {snapshot:,}": f"{run}@{snapshot}", "console": "console"}
    for name, opponent in opponents.items():
        show(f"against {name}", marl("match", run, opponent, "--games", 20))
