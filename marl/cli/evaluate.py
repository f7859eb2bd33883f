"""`marl eval`."""

from typing import TYPE_CHECKING, Annotated

import typer

import marl
from marl.cli import arguments, common

if TYPE_CHECKING:
    from marl.matches.evaluation import Evaluation


def evaluate(
    context: typer.Context,
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run folder, RUN@STEP or a policy file.")],
    env: common.Env = None,
    episodes: Annotated[str, typer.Option(metavar="N", help="Episodes to play.")] = "20",
    seed: common.Seed = 0,
    epsilon: Annotated[float, typer.Option(help="The chance of a random action on each turn.")] = 0.0,
    video: common.Video = None,
    csv: common.Csv = None,
    save_episodes: common.SaveEpisodes = None,
    max_steps: common.MaxSteps = None,
    workers: common.Workers = None,
    sample: common.Sample = None,
    assignments: common.Rules = None,
    trust: common.Trust = False,
    as_json: common.Json = False,
) -> None:
    """Play a run's policies, and give each agent's return, or its reward a step if no episode ends."""

    def work() -> Evaluation:
        if video:
            marl.record(run, out=video, **arguments(context, "run", "video", "episodes", "workers", *common.OUTPUTS))
        return marl.evaluate(**arguments(context, "video"))

    common.report(work, _describe, as_json)


def _describe(result: Evaluation) -> str:
    episodes = f"{result.episodes} episodes of {result.mean_steps:,.1f} env steps"
    lines = [common.name_env(result.env, result.env_kwargs)]
    for heading, figures in (("Mean return", result.returns), ("Mean reward for each step", result.reward_per_step)):
        lines += [f"{heading} over {episodes}:"] if figures else []
        for agent, figure in (figures or {}).items():
            lines.append(f"  {agent:{max(map(len, result.returns))}}  {common.with_interval(figure)}")
    if result.team_return:
        lines.append(f"The team's sum: {common.with_interval(result.team_return)}")
    lines += common.describe_info(result.info)
    if result.capped:
        lines.append(f"{result.capped} were cut off before their end. For whole episodes, raise --max-steps.")
    return "\n".join(lines)
