"""Reads what the user asked for as layers of settings: a preset or file, a recipe, `--config`, flags and `--set`."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any

from marl.assignments import as_tables, merged
from marl.config.draft import Draft, SettingsTable
from marl.config.settings import Config, Source
from marl.env.catalog import EnvName, name_env, read_env, recipe_beside
from marl.env.settings import EnvSettings
from marl.errors import MarlError, choose, fold
from marl.learners.registry import algorithm_names, load_algorithm, name_algorithm
from marl.matches.players import name_player
from marl.selfplay.schedules import name_schedule
from marl.settings import carried_over, respell
from marl.store import code
from marl.store.run_folder import RunFolder, read_settings

type Layer = tuple[Source, SettingsTable]
type Target = EnvName | EnvSettings

PRESETS = {file.stem: file for file in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
PAPERS = ("nature-dqn", "pong-rainbow")
"""The presets that are the same on every machine."""
_SHORTHANDS = {
    "env": "id",
    "data": "path",
    "selfplay": "schedule",
    "mapping": "mode",
    "learner": "algo",
    "game": "kind",
}
_RESOLVERS: dict[Callable[[Any, Path], str], list[str]] = {
    name_env: ["env.id"],
    (lambda value, folder: str(folder / Path(value).expanduser())): ["env.roms", "data.path"],
    name_algorithm: ["learner.algo"],
    name_schedule: ["selfplay.schedule"],
    code.approve: ["learner.transforms", "network.encoder", "mapping.function"],
    name_player: ["selfplay.opponent", "mapping.fixed", "mapping.players", "evaluation.opponents", "init"],
}


def target_layers(target: Target | None) -> tuple[SettingsTable, list[SettingsTable]]:
    """The settings that a target stands for: a preset's, or else the user's own, as tables of which later ones win."""
    if target is None:
        return {}, []
    if isinstance(target, EnvSettings):  # It comes from a saved player, so it approves no code.
        return {}, [{"env": target.model_dump(include={"id", "kwargs", "spawns", "split_tuples"})}]
    if callable(target):
        return {}, [{"env": read_env(target)}]
    if not isinstance(target, str | os.PathLike):
        raise MarlError(f"the target is a {type(target).__name__}. Pass a name, or a function that makes the env.")
    name = os.fspath(target)
    if name.lower().endswith(".toml"):
        return {}, [file_layer(Path(name))]
    if preset := preset_name(name):
        return file_layer(PRESETS[preset]), []
    if RunFolder(Path(name)).about.exists():
        raise MarlError(f"{name} is a run. Continue it with `marl resume`, or repeat it from its config.toml.")
    recipe = recipe_beside(name)
    return {}, [_layer({"env": name}), *([file_layer(recipe)] if recipe else [])]


def preset_name(target: Target | None) -> str | None:
    """The name of the preset that the target names, if any."""
    name = os.fspath(target) if isinstance(target, str | os.PathLike) else ""
    return next((preset for preset in PRESETS if fold(preset) == fold(name)), None)


def file_layer(path: Path) -> SettingsTable:
    """A TOML file's settings, with paths from its folder. A run's config may be anybody's, so it approves no code."""
    table, is_from_a_run = read_settings(path := path.expanduser())
    with code.approving(not is_from_a_run):
        return _layer(table, path.resolve().parent)


def option_layer(options: Mapping[str, Any], assignments: Iterable[str] | Mapping[str, Any]) -> SettingsTable:
    """Flags or keyword arguments, with `section.key=value` assignments on top."""
    flags = {key: value for key, value in options.items() if value is not None}
    tables = [flags, _algorithm_table(flags.pop("algo"))] if "algo" in flags else [flags]
    if isinstance(flags.get("env"), str | os.PathLike):
        flags["env"] = read_env(flags["env"])
    return reduce(merged, map(_layer, [*tables, *as_tables(assignments)]))


def _algorithm_table(algo: Any) -> SettingsTable:
    """The settings for one algorithm, or for one for each policy, as a table or as in `left=dqn,right=ppo`."""
    if isinstance(algo, str) and all(found := [re.fullmatch(r"([^=/]+)=(.+)", item) for item in algo.split(",")]):
        algo = {own[1].strip(): own[2].strip() for own in found if own}
    return {"policies" if isinstance(algo, Mapping) else "learner": algo}


def sets_any(layers: list[Layer], *sections: str) -> bool:
    """Whether a layer has a setting in one of these sections."""
    return any(table.get(section) for _, table in layers for section in sections)


def combine(layers: list[Layer]) -> Draft:
    """A draft in which later layers win. Of `learner` it has only `algo`, which decides what the rest means."""
    draft = Draft()
    for source, table in layers:
        budget = {"steps": 0, "minutes": 0} if table.keys() & {"steps", "minutes"} else {}  # Whatever its old unit.
        old_env, new_env = draft["env.id"], table.get("env", {}).get("id")
        if old_env and new_env and old_env != new_env:
            draft.drop("game", *draft.section("game"))
            if _family(old_env) != _family(new_env):
                draft.drop("env", "kwargs")
        if "teams" in table.get("mapping", {}):  # Teams are replaced, and not added to.
            draft.drop("mapping", "teams")
        algo = {key: value for key, value in table.get("learner", {}).items() if key == "algo"}
        draft.override(source, budget | table | {"learner": algo})
    return draft


def _family(env_id: str) -> str:
    """Envs of one family, such as `ALE`, take the same keyword arguments."""
    return env_id if code.is_reference(env_id) else env_id.partition("/")[0]


def learner_section(section: SettingsTable, algo: str, others: Iterable[str] = ()) -> SettingsTable:
    """A layer's settings for `algo`: `[learner]`, and over it `[learner.NAME]` for its ancestors and itself.

    Settings that only the run's `others` have are left to them.
    """
    learner, names = load_algorithm(algo), {fold(name): name for name in algorithm_names()}
    theirs = {fold(key) for other in others for key in load_algorithm(other).Settings.model_fields}
    left_out = names.keys() | (theirs - {*map(fold, learner.Settings.model_fields)})
    common = {key: value for key, value in section.items() if fold(key) not in left_out}
    tuned = {load_algorithm(names[fold(key)]): value for key, value in section.items() if fold(key) in names}
    tuned = {other: respell(other.Settings, table, "learner") for other, table in tuned.items()}
    author = load_algorithm(section.get("algo", algo))
    kept = carried_over(respell(author.Settings, common, "learner"), author.Settings, learner.Settings)
    for ancestor in (ancestor for ancestor in reversed(learner.__mro__) if ancestor in tuned):
        kept |= carried_over(tuned[ancestor], ancestor.Settings, learner.Settings)
    return {key: value for key, value in kept.items() if key != "algo"}


def _spelled(table: Mapping[str, Any]) -> SettingsTable:
    """`table` with known keys in their own spelling, and shorthands such as `selfplay = "pfsp"` written out."""
    spelled = {choose("setting", key, Config.model_fields): value for key, value in table.items()}
    if callable(spelled.get("mapping")):
        spelled["mapping"] = {"function": spelled["mapping"]}
    for section, key in _SHORTHANDS.items():
        if section in spelled and not isinstance(spelled[section], Mapping):
            spelled[section] = {key: spelled[section]}
    learner = {fold(k) if fold(k) in ("algo", "transforms") else k: v for k, v in spelled.pop("learner", {}).items()}
    return respell(Config, spelled) | {"learner": learner}


def _layer(table: Mapping[str, Any], folder: Path | None = None) -> SettingsTable:
    """A table as the user wrote it, normalized: the code that it names is approved, and paths are made absolute."""
    layer = _spelled(table)
    if "policies" in layer:
        layer["policies"] = _policy_layers(layer["policies"], folder)
    if "callbacks" in layer:
        given = layer["callbacks"] if isinstance(layer["callbacks"], list | tuple) else [layer["callbacks"]]
        layer["callbacks"] = [code.approve(own, folder) for own in given if own != ""]
    tuned = [inner for inner in layer["learner"].values() if isinstance(inner, dict)]  # Each `[learner.NAME]`.
    tables = {"": [layer], "learner": [layer["learner"], *tuned]}
    for name, resolver in ((name, resolver) for resolver, names in _RESOLVERS.items() for name in names):
        section, _, key = name.rpartition(".")
        resolve = partial(_resolve_name, resolver, name, folder or Path.cwd())
        for inner in (each for each in tables.get(section, [layer.get(section, {})]) if key in each):
            if isinstance(inner[key], Mapping) and key in ("fixed", "players"):
                inner[key] = {name: resolve(item) for name, item in inner[key].items()}
            elif isinstance(inner[key], list | tuple) and key in ("opponents", "transforms"):
                inner[key] = [resolve(item) for item in inner[key]]
            else:
                inner[key] = resolve(inner[key])
    return layer


def _policy_layers(policies: Any, folder: Path | None) -> dict[str, SettingsTable]:
    """Each policy's `learner` and `network`, normalized. An algorithm can stand alone, or under `algo`."""
    if not isinstance(policies, Mapping):
        raise MarlError(f"'policies' has a table for each policy, so it cannot be {policies!r}.")
    layers: dict[str, SettingsTable] = {}
    for name, given in policies.items():
        keys = {f"policies.{name}.{key}": key for key in ("algo", "learner", "network")}
        parts = [
            {keys[choose("setting", f"policies.{name}.{key}", keys)].replace("algo", "learner"): value}
            for key, value in (given.items() if isinstance(given, Mapping) else [("algo", given)])
        ]
        layers[str(name)] = reduce(merged, (_layer(part, folder) for part in parts), {"learner": {}})
    return layers


def _resolve_name(resolver: Callable[[Any, Path], str], key: str, folder: Path, value: Any) -> Any:
    if not (callable(value) or isinstance(value, str | os.PathLike)):
        raise MarlError(f"bad setting '{key}': Input should be a name or a path (got {value!r}).")
    return resolver(value, folder) if value else value
