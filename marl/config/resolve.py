"""From what the user asked for to a whole config: defaults, then preset, then files, then flags."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from marl.assignments import merged
from marl.compute.hardware import best_device
from marl.config.control import default_actions, default_algorithm, default_teams
from marl.config.defaults import choose_defaults
from marl.config.layers import (
    PAPERS,
    SettingsTable,
    Target,
    combine,
    file_layer,
    named_algorithm,
    option_layer,
    preset_name,
    target_layers,
)
from marl.config.machine import Machine
from marl.config.settings import Config, RunSettings
from marl.env.description import GameSettings
from marl.env.settings import EnvSettings
from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.learners.registry import load_algorithm
from marl.matches.players import find_player
from marl.pipeline.settings import PipelineSettings
from marl.policies.lineup import Lineup
from marl.probing.default_pipeline import default_pipeline
from marl.probing.inspection import inspect_env
from marl.probing.probe import probe_env
from marl.probing.teams import form_teams
from marl.processes.resources import usable_cores
from marl.settings import parse
from marl.spaces.seat_spaces import TeamSpaces


def resolve(
    target: Target,
    *,
    config: str | os.PathLike[str] | None = None,
    set: Iterable[str] | Mapping[str, Any] = (),  # noqa: A002 - the name of the flag
    cores: int | None = None,
    grows: bool = True,
    cluster_cpus: int | None = None,
    **options: Any,
) -> tuple[Config, GameSpec]:
    """The config for training on `target`, and the spec of its env.

    `cores` are the run's own; by default, all. If it `grows`, a large machine gets more copies and larger batches.
    """
    preset, own = target_layers(target)
    own += [*([file_layer(Path(config))] if config else []), option_layer(options, set)]
    given = combine([preset, *own], None)
    run = parse(RunSettings, {key: value for key, value in given.items() if key in RunSettings.model_fields})
    if "steps" in given and not (run.steps or run.minutes):
        raise MarlError("the budget is empty: give steps or minutes above 0.")
    env = parse(EnvSettings, given.get("env", {}), "env")
    source = find_player(name).lineup if (name := run.init or given.get("selfplay", {}).get("opponent")) else None
    if run.init and not source:
        raise MarlError(f"--init needs a trained policy, and '{run.init}' is not one.")
    layers = [_fitted(preset, env), _inherited(source, env, given) if source else {}, *own]
    named = named_algorithm(layers)
    given = combine(layers, named)

    wrappers = parse(PipelineSettings, {"wrappers": given.get("pipeline", {}).get("wrappers", [])}, "pipeline").wrappers
    game = inspect_env(
        parse(EnvSettings, given["env"], "env"), wrappers, parse(GameSettings, given.get("game", {}), "game")
    )
    given["game"] = game.description.settings(game.agents).model_dump()
    wants_pictures = any(given.get("network", {}).get(key) for key in ("encoder", "filters"))
    given["pipeline"] = default_pipeline(game, given.get("pipeline", {}), tries_points=not wants_pictures)
    game.check(pipeline := parse(PipelineSettings, given["pipeline"], "pipeline"))
    probe = probe_env(game, pipeline)

    algo = named or default_algorithm(game, probe, given)
    algorithm = load_algorithm(algo)
    given["learner"] = combine(layers, algo)["learner"]
    given["pipeline"] = default_actions(game, probe, algorithm) | given["pipeline"]
    given["mapping"] = mapping = default_teams(game, algorithm, given.get("mapping", {}), is_asked_for=bool(named))
    game = form_teams(game, mapping["teams"], mapping["team_sees"], decentralized=algorithm.teams == "decentralized")
    views = game.views(parse(PipelineSettings, given["pipeline"], "pipeline"))
    machine = Machine(cores or usable_cores(), run.device if "device" in given else best_device(), cluster_cpus)
    whole = Config.of(merged(choose_defaults(game, views, probe, given, run, machine), given))
    return machine.fit(whole, combine(own, algo), grows and preset_name(target) not in PAPERS), game


def _fitted(preset: SettingsTable, env: EnvSettings) -> SettingsTable:
    """A preset that crops is cut to one game's screen, so on another env it keeps none of its way of seeing."""
    pipeline = preset.get("pipeline", {})
    if "crop" not in pipeline or preset["env"]["id"] == env.id:
        return preset
    return preset | {"pipeline": {key: pipeline[key] for key in pipeline.keys() - PipelineSettings().sight().keys()}}


def _inherited(lineup: Lineup, env: EnvSettings, given: SettingsTable) -> SettingsTable:
    """The settings that a saved player's weights depend on, for a run that starts from it or must see as it does."""
    head, known = next(iter(lineup.networks.values())).head_settings, load_algorithm(lineup.algo).Settings.model_fields
    settings = {
        "pipeline": lineup.pipeline.sight() | lineup.pipeline.model_dump(include={"bins", "actions", "channels"}),
        "network": lineup.network.model_dump(),
        "learner": {"algo": lineup.algo} | head.model_dump(include={*known}),
    }
    if lineup.env.id == env.id:
        settings["env"] = {"spawns": lineup.env.spawns}
        settings["mapping"] = {"teams": lineup.teams} if lineup.teams else {}
        if lineup.env.kwargs == env.kwargs:
            settings["game"] = lineup.game.model_dump()
        for spaces in (network.view.spaces for network in lineup.networks.values()):
            if isinstance(spaces, TeamSpaces) and spaces.state:
                settings["mapping"]["team_sees"] = "both" if spaces.sees_members else "state"
        groups: dict[str, list[str]] = {}
        for seat, name in lineup.seating.items():
            groups.setdefault((name or seat).partition("@")[0], []).append(seat)
        if len(lineup.networks) > 1 and len(groups) > 1 and "mapping" not in given:
            settings["mapping"]["groups"] = groups
    return settings
