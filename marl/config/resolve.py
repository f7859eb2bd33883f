"""Resolves what the user asked for into a whole config. User settings win over a preset's, and those over picks."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from marl.compute.hardware import best_device
from marl.config import defaults, layers, offline
from marl.config.contests import contest_algorithm, pick_for_contest
from marl.config.control import default_algorithm, pick_actions, pick_teams
from marl.config.cooperation import pick_for_cooperation
from marl.config.draft import Draft, SettingsTable
from marl.config.layers import Layer, Target
from marl.config.machine import Machine
from marl.config.policies import leading_algorithm, own_algorithms, pick_policies, policy_drafts
from marl.config.settings import Config, DataSettings, RunSettings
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
from marl.recordings.files import Recording
from marl.settings import parse
from marl.spaces.seat_spaces import TeamSpaces


def resolve(
    target: Target | None = None,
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
    preset, own = layers.target_layers(target)
    own += [*([layers.file_layer(Path(config))] if config else []), layers.option_layer(options, set)]
    data = parse(DataSettings, layers.combine([("user", table) for table in own]).section("data"), "data")
    if recording := Recording(data.path) if data.path else None:
        preset = offline.under_recording(preset, recording)
    elif target is None:
        raise MarlError("name what to train on: a preset, an env or a file, or else a recording with --data.")
    stack = _stack(preset, own)
    draft = layers.combine(stack)
    run = parse(RunSettings, {key: value for key, value in draft.table.items() if key in RunSettings.model_fields})
    if draft.is_given("steps") and not (run.steps or run.minutes):
        raise MarlError("the budget is empty: give steps or minutes above 0.")

    wrappers = parse(PipelineSettings, {"wrappers": draft.section("pipeline").get("wrappers", [])}, "pipeline").wrappers
    env = parse(EnvSettings, draft.section("env"), "env")
    if recording and not env.id:
        game = offline.recorded_game(recording, env)
    else:
        game = inspect_env(env, wrappers, parse(GameSettings, draft.section("game"), "game"), run.minutes)
    draft.spell_out("game", game.description.settings(game.agents).model_dump())

    wants_pictures = draft["network.encoder"] or draft["network.filters"]
    draft.pick({"pipeline": default_pipeline(game, draft.section("pipeline"), tries_sprites=not wants_pictures)})
    game.check(pipeline := parse(PipelineSettings, draft.section("pipeline"), "pipeline"))
    probe = offline.probe_recording(recording, game) if recording else probe_env(game, pipeline)

    algorithms = own_algorithms(stack)
    if draft.sources.get("learner.algo") != "user" and (leading := leading_algorithm(draft, game, algorithms)):
        draft.override("user", {"learner": {"algo": leading}})
    if not draft.is_given("learner.algo"):
        algo = "bc" if recording else contest_algorithm(stack, game, probe, run)
        draft.pick({"learner": {"algo": algo or default_algorithm(draft, stack, game, probe)}})
    for source, table in stack:
        section = layers.learner_section(table.get("learner", {}), draft["learner.algo"], algorithms.values())
        draft.override(source, {"learner": section})
    algorithm = load_algorithm(draft["learner.algo"])
    in_use = [algorithm, *map(load_algorithm, algorithms.values())]
    narrowest = min(in_use, key=lambda own: (own.takes_continuous, len(own.forms)))
    pick_actions(draft, game, probe, narrowest)
    pick_teams(draft, game, algorithm)
    game = form_teams(game, draft["mapping.teams"], draft["mapping.team_sees"], algorithm.teams == "decentralized")

    machine = Machine(cores or usable_cores(), run.device if draft.is_given("device") else best_device(), cluster_cpus)
    drafts = policy_drafts(draft, stack, game, algorithms)

    def pick(own: Draft) -> None:
        budgeted = offline.pick_offline(own, recording, data, run) if recording else run
        defaults.pick_training(own, game, probe, budgeted, machine)

    if not (recording or drafts):
        pick_for_contest(draft, game, probe, run, machine)
        pick_for_cooperation(draft, game, probe)
    pick(draft)
    pick_policies(draft, drafts, pick)
    if not recording:
        machine.fit(draft, game, grows and not drafts and layers.preset_name(target) not in layers.PAPERS)
    return Config.of(draft.table, draft.sources), game


def _stack(preset: SettingsTable, own: list[SettingsTable]) -> list[Layer]:
    """The layers, lowest first: the preset, a saved player's settings as a second preset, and the user's own."""
    user: list[Layer] = [("user", table) for table in own]
    asked = layers.combine([("preset", preset), *user])
    env, name = parse(EnvSettings, asked.section("env"), "env"), asked["init"] or asked["selfplay.opponent"]
    lineup = find_player(name).lineup if name else None
    if asked["init"] and not lineup:
        raise MarlError(f"--init needs a trained policy, and '{name}' is not one.")
    pipeline = preset.get("pipeline", {})
    if "crop" in pipeline and preset["env"]["id"] != env.id:  # Its preprocessing is cut to one game's screen.
        preset = preset | {"pipeline": {k: v for k, v in pipeline.items() if k not in PipelineSettings().sight()}}
    return [("preset", preset), ("preset", _inherited(lineup, env, asked) if lineup else {}), *user]


def _inherited(lineup: Lineup, env: EnvSettings, asked: Draft) -> SettingsTable:
    """The settings that a saved player's weights depend on, for a run that starts from it or must see as it does."""
    is_offline = bool(asked["data.path"])
    policies = {name.partition("@")[0]: _inherited_policy(lineup, name, is_offline) for name in lineup.networks}
    settings = {
        "pipeline": lineup.pipeline.sight() | lineup.pipeline.model_dump(include={"bins", "actions", "channels"}),
        **next(iter(policies.values())),
    }
    if lineup.env.id == env.id:
        settings["env"] = lineup.env.model_dump(include={"spawns", "split_tuples"})
        settings["mapping"] = {"teams": lineup.teams} if lineup.teams else {}
        if lineup.env.kwargs == env.kwargs:
            settings["game"] = lineup.game.model_dump()
        for spaces in (network.view.spaces for network in lineup.networks.values()):
            if isinstance(spaces, TeamSpaces) and spaces.state:
                settings["mapping"]["team_sees"] = "both" if spaces.sees_members else "state"
        groups: dict[str, list[str]] = {}
        for seat, name in lineup.seating.items():
            groups.setdefault((name or seat).partition("@")[0], []).append(seat)
        if len(lineup.networks) > 1 and len(groups) > 1 and not asked.section("mapping"):
            settings["mapping"]["groups"] = groups
            settings |= {"policies": policies} if lineup.algos else {}
    return settings


def _inherited_policy(lineup: Lineup, name: str, is_offline: bool) -> SettingsTable:
    """A saved policy's network, and the algorithm that goes on from it by play or from a recording."""
    network, algo = lineup.networks[name], lineup.algos.get(name.partition("@")[0], lineup.algo)
    if not is_offline:
        algo = load_algorithm(algo).online_algo or algo
    elif not load_algorithm(algo).online_algo:
        algo = "bc" if network.is_stochastic else "cql"
    head = network.head_settings.model_dump(include={*load_algorithm(algo).Settings.model_fields})
    return {"network": network.settings.model_dump(), "learner": {"algo": algo} | head}
