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
from marl.policies.entrants import Entrant
from marl.settings import parse
from marl.training.config import Config, RunSettings
from marl.training.defaults import choose_defaults
from marl.training.layers import Table, Target, combine, file_layer, merged, option_layer, target_layers


def resolve(
    target: Target,
    *,
    config: str | os.PathLike[str] | None = None,
    set: Iterable[str] | Mapping[str, Any] = (),  # noqa: A002 - the name of the flag
    **options: Any,
) -> tuple[Config, GameSpec]:
    """The config for training on `target`, and the spec of its env."""
    preset, own = target_layers(target)
    own += [*([file_layer(Path(config))] if config else []), option_layer(options, set)]
    given = combine([preset, *own])
    run = parse(RunSettings, {key: value for key, value in given.items() if key in RunSettings.model_fields})
    if "steps" in given and not (run.steps or run.minutes):
        raise MarlError("the budget is empty: give steps or minutes above 0.")
    env = parse(EnvSettings, given.get("env", {}), "env")
    given = combine([_fitted(preset, env), _inherited(run.init, env, given) if run.init else {}, *own])

    wrappers = parse(PipelineSettings, {"wrappers": given.get("pipeline", {}).get("wrappers", [])}, "pipeline").wrappers
    game = inspect_env(parse(EnvSettings, given["env"], "env"), wrappers)
    wants_pictures = any(given.get("network", {}).get(key) for key in ("encoder", "filters"))
    given["pipeline"] = usual_pipeline(game, given.get("pipeline", {}), tries_points=not wants_pictures)
    pipeline = parse(PipelineSettings, given["pipeline"], "pipeline")
    game.check(pipeline)
    defaults = choose_defaults(game, game.views(pipeline), probe_env(game, pipeline), given, run)
    return Config.of(merged(defaults, given)), game


def _fitted(preset: Table, env: EnvSettings) -> Table:
    """A preset that crops is cut to one game's screen, so on another env it keeps none of its way of seeing."""
    pipeline = preset.get("pipeline", {})
    if "crop" not in pipeline or preset["env"]["id"] == env.id:
        return preset
    return preset | {"pipeline": {key: pipeline[key] for key in pipeline.keys() - PipelineSettings().sight().keys()}}


def _inherited(player: str, env: EnvSettings, given: Table) -> Table:
    """The settings that a saved player's weights depend on."""
    lineup = Entrant.find(player).lineup
    if not lineup:
        raise MarlError(f"--init needs a trained policy, and '{player}' is not one.")
    head, known = next(iter(lineup.networks.values())).head_settings, load_algorithm(lineup.algo).Settings.model_fields
    inherited = {
        "pipeline": lineup.pipeline.sight(),
        "network": lineup.network.model_dump(),
        "learner": {"algo": lineup.algo} | head.model_dump(include={*known}),
    }
    if lineup.env.id == env.id:
        inherited["env"] = {"kwargs": lineup.env.kwargs}
        if len(lineup.networks) > 1 and "mapping" not in given:
            groups: dict[str, list[str]] = {}
            for agent, name in lineup.seating.items():
                groups.setdefault(name or agent, []).append(agent)
            inherited["mapping"] = {"groups": groups}
    return inherited
