"""`marl eval`."""

from typing import TYPE_CHECKING, Annotated

import typer

import marl
from marl.cli import common

if TYPE_CHECKING:
    from marl.matches.evaluation import Evaluation


def evaluate(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run folder, RUN@STEP or a policy file.")],
    episodes: Annotated[str, typer.Option(metavar="N", help="Episodes to play.")] = "20",
    seed: common.Seed = 0,
    epsilon: Annotated[float, typer.Option(help="The chance of a random action on each turn.")] = 0.0,
    video: common.Video = None,
    max_steps: common.MaxSteps = None,
    workers: common.Workers = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Play a run's policies greedily, and give each agent's return, or its reward a step if the env never ends."""

    def work() -> Evaluation:
        if video:
            marl.record(run, out=video, seed=seed, max_steps=max_steps, trust=trust)
        return marl.evaluate(
            run, episodes=episodes, seed=seed, epsilon=epsilon, max_steps=max_steps, workers=workers, trust=trust
        )

    common.report(work, _describe, as_json)


def _describe(evaluation: Evaluation) -> str:
    episodes = f"{evaluation.episodes} episodes of {evaluation.mean_steps:,.1f} env steps"
    figures = evaluation.reward_per_step or evaluation.returns
    heading = "The env does not end. Mean reward for each step" if evaluation.reward_per_step else "Mean return"
    lines, width = [f"{heading} over {episodes}:"], max(map(len, figures))
    for agent, result in figures.items():
        interval = "  (95% interval {:.4g} to {:.4g})".format(*result.interval) if result.interval else ""
        lines.append(f"  {agent:{width}}  {result.mean:.4g}{interval}")
    return "\n".join(lines)
