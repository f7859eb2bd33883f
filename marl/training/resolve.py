"""From what the user asked for to a whole config: defaults, then preset, then files, then flags."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from marl.env.probe import probe_env
from marl.env.settings import EnvSettings, PipelineSettings
from marl.env.spec import GameSpec, inspect_env
from marl.env.usual import usual_pipeline
from marl.errors import MarlError
from marl.learners.registry import load_algorithm
from marl.policies.entrants import load
from marl.settings import parse
from marl.training.config import Config, RunSettings
from marl.training.defaults import choose_defaults
from marl.training.layers import Table, Target, combine, file_layer, merged, option_layers, target_layers


def resolve(
    target: Target,
    *,
    config: str | os.PathLike[str] | None = None,
    set: Iterable[str] | Mapping[str, Any] = (),  # noqa: A002 - the name of the flag
    **options: Any,
) -> tuple[Config, GameSpec]:
    """The config for training on `target`, and the spec of its env."""
    base = target_layers(target)
    asked = [*([file_layer(Path(config))] if config else []), *option_layers(options, set)]
    given = combine([*base, *asked])
    if "steps" in given and not (given["steps"] or given["minutes"]):
        raise MarlError("the budget is empty: give steps or minutes above 0.")
    run = parse(RunSettings, {key: value for key, value in given.items() if key in RunSettings.model_fields})
    if run.init:
        given = combine([*base, _inherited(run.init, given["learner"]["algo"]), *asked])

    wrappers = parse(PipelineSettings, {"wrappers": given.get("pipeline", {}).get("wrappers", [])}, "pipeline").wrappers
    game = inspect_env(parse(EnvSettings, given.get("env", {}), "env"), wrappers)
    wants_pictures = given.get("network", {}).keys() & {"encoder", "filters"}
    given["pipeline"] = usual_pipeline(game, given.get("pipeline", {}), tries_points=not wants_pictures)
    pipeline = parse(PipelineSettings, given["pipeline"], "pipeline")
    game.check(pipeline)
    defaults = choose_defaults(game, game.views(pipeline), probe_env(game, pipeline), given, run)
    return Config.of(merged(defaults, given)), game


def _inherited(player: str, algo: str) -> Table:
    """The settings that a saved policy's weights depend on."""
    lineup = load(player)
    known = load_algorithm(algo).Settings.model_fields
    head = next(iter(lineup.networks.values())).head_settings
    return {
        "pipeline": lineup.pipeline.sight(),
        "network": lineup.network.model_dump(),
        "learner": {key: value for key, value in head.model_dump().items() if key in known},
    }
