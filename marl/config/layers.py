"""Reads what the user asked for as layers of settings: a preset or file, a recipe, `--config`, flags and `--set`."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any

from marl.assignments import as_tables, merged
from marl.config.settings import Config
from marl.env.catalog import EnvName, name_env, read_env, recipe_beside
from marl.env.settings import EnvSettings
from marl.errors import MarlError, choose, fold
from marl.learners.registry import algorithm_names, load_algorithm, name_algorithm
from marl.matches.players import name_player
from marl.selfplay.schedules import name_schedule
from marl.settings import carried_over, respell
from marl.store import code
from marl.store.run_folder import RunFolder, read_settings

type SettingsTable = dict[str, Any]
type Target = EnvName | EnvSettings

PRESETS = {file.stem: file for file in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
PAPERS = ("nature-dqn", "pong-rainbow")
"""The presets that are the same on every machine."""
_SHORTHANDS = {"env": "id", "selfplay": "schedule", "mapping": "mode", "learner": "algo", "game": "kind"}
_SETTLERS: dict[tuple[str, str], Callable[[Any, Path], str]] = {
    ("env", "id"): name_env,
    ("env", "roms"): lambda value, folder: str(folder / Path(value).expanduser()),
    ("learner", "algo"): name_algorithm,
    ("learner", "transforms"): code.approve,
    ("selfplay", "schedule"): name_schedule,
    ("selfplay", "opponent"): name_player,
    ("network", "encoder"): code.approve,
    ("mapping", "function"): code.approve,
    ("mapping", "fixed"): name_player,
    ("mapping", "players"): name_player,
    ("evaluation", "opponents"): name_player,
    ("", "init"): name_player,
}


def target_layers(target: Target) -> tuple[SettingsTable, list[SettingsTable]]:
    """The preset that TARGET names, if any, and else the user's own layers that it stands for."""
    if isinstance(target, EnvSettings):  # It comes from a saved player, so it approves no code.
        return {}, [{"env": target.model_dump(include={"id", "kwargs", "spawns"})}]
    if callable(target):
        return {}, [_layer({"env": target})]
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


def preset_name(target: Target) -> str | None:
    """The preset that TARGET spells, if it does."""
    name = os.fspath(target) if isinstance(target, str | os.PathLike) else ""
    return next((preset for preset in PRESETS if fold(preset) == fold(name)), None)


def file_layer(path: Path) -> SettingsTable:
    """A TOML file. Its paths start from its folder. A run's config may be anybody's, so it approves no code."""
    table, is_a_runs = read_settings(path := path.expanduser())
    with code.approving(not is_a_runs):
        return _layer(table, path.resolve().parent)


def option_layer(options: Mapping[str, Any], assignments: Iterable[str] | Mapping[str, Any]) -> SettingsTable:
    """Flags or keyword arguments, with `section.key=value` assignments on top."""
    flags = {key: value for key, value in options.items() if value is not None}
    tables = [flags, {"learner": flags.pop("algo")}] if "algo" in flags else [flags]
    if isinstance(flags.get("env"), str | os.PathLike):
        flags["env"] = read_env(flags["env"])
    return reduce(merged, map(_layer, [*tables, *as_tables(assignments)]))


def named_algorithm(layers: list[SettingsTable]) -> str | None:
    """The last algorithm that any layer names."""
    return next((layer["learner"]["algo"] for layer in reversed(layers) if "algo" in layer.get("learner", {})), None)


def combine(layers: list[SettingsTable], algo: str | None) -> SettingsTable:
    """One table in which later layers win. Until `algo` is known, it has no `learner` section."""
    combined: SettingsTable = {}
    for layer in layers:
        if layer.keys() & {"steps", "minutes"}:  # A budget replaces the one before, whatever its unit.
            combined |= {"steps": 0, "minutes": 0}
        old_env, new_env = (table.get("env", {}).get("id") for table in (combined, layer))
        if old_env and new_env and _family(old_env) != _family(new_env):
            combined["env"] = combined["env"] | {"kwargs": {}}
        if old_env and new_env and old_env != new_env:
            combined.pop("game", None)
        if "teams" in layer.get("mapping", {}) and "mapping" in combined:  # Teams are replaced, and not added to.
            combined["mapping"] = combined["mapping"] | {"teams": {}}
        learner = _learner_section(layer.get("learner", {}), algo) if algo else {}
        combined = merged(combined, layer | {"learner": learner})
    return combined


def _family(env_id: str) -> str:
    """Envs of one family, such as `ALE`, take the same keyword arguments."""
    return env_id if code.is_reference(env_id) else env_id.partition("/")[0]


def _learner_section(section: SettingsTable, algo: str) -> SettingsTable:
    """`[learner]`, and over it `[learner.NAME]` for the algorithm's ancestors and itself."""
    learner, names = load_algorithm(algo), {fold(name): name for name in algorithm_names()}
    common = {key: value for key, value in section.items() if fold(key) not in names}
    tuned = {load_algorithm(names[fold(key)]): value for key, value in section.items() if fold(key) in names}
    tuned = {other: respell(other.Settings, table, "learner") for other, table in tuned.items()}
    author = load_algorithm(section.get("algo", algo))
    kept = carried_over(respell(author.Settings, common, "learner"), author.Settings, learner.Settings)
    for ancestor in (ancestor for ancestor in reversed(learner.__mro__) if ancestor in tuned):
        kept |= carried_over(tuned[ancestor], ancestor.Settings, learner.Settings)
    return kept | {"algo": algo}


def _spelled(table: Mapping[str, Any]) -> SettingsTable:
    """`table` with known keys in their own spelling, and shorthands such as `selfplay = "pfsp"` written out."""
    spelled = {choose("setting", key, Config.model_fields): value for key, value in table.items()}
    if callable(spelled.get("mapping")):
        spelled["mapping"] = {"function": spelled["mapping"]}
    for section, key in _SHORTHANDS.items():
        if section in spelled and not isinstance(spelled[section], Mapping):
            spelled[section] = {key: spelled[section]}
    learner = {
        (fold(key) if fold(key) in ("algo", "transforms") else key): value
        for key, value in spelled.pop("learner", {}).items()
    }
    return respell(Config, spelled) | {"learner": learner}


def _layer(table: Mapping[str, Any], folder: Path | None = None) -> SettingsTable:
    """Settings in the user's own words: the code that they name is approved, and paths are made absolute."""
    layer = _spelled(table)
    for (section, key), settler in _SETTLERS.items():
        settle = partial(_settle, settler, f"{section}.{key}".lstrip("."), folder or Path.cwd())
        for home in (home for home in _homes(layer, section) if key in home):
            if isinstance(home[key], Mapping) and key in ("fixed", "players"):
                home[key] = {name: settle(item) for name, item in home[key].items()}
            elif isinstance(home[key], list | tuple) and key in ("opponents", "transforms"):
                home[key] = [settle(item) for item in home[key]]
            else:
                home[key] = settle(home[key])
    return layer


def _homes(layer: SettingsTable, section: str) -> list[SettingsTable]:
    """The tables that hold a section's settings: for `learner`, each `[learner.NAME]` too."""
    table = layer.get(section, {}) if section else layer
    return [table, *(inner for inner in table.values() if section == "learner" and isinstance(inner, dict))]


def _settle(settler: Callable[[Any, Path], str], key: str, folder: Path, value: Any) -> Any:
    if not (callable(value) or isinstance(value, str | os.PathLike)):
        raise MarlError(f"bad setting '{key}': Input should be a name or a path (got {value!r}).")
    return settler(value, folder) if value else value
