"""Reads what the user asked for as layers of settings: a preset or file, a recipe, `--config`, flags, `--set`."""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from marl.env.catalog import find_env
from marl.errors import MarlError, choose, fold
from marl.learners.registry import algorithm_names, find_algorithm, load_algorithm
from marl.policies.entrants import name_player
from marl.settings import respell
from marl.store import code
from marl.store.files import read_toml
from marl.store.run_folder import RunFolder
from marl.training.config import Config

Table: TypeAlias = dict[str, Any]
Target: TypeAlias = str | os.PathLike[str] | Callable[..., Any]

PRESETS = {file.stem: file for file in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
_USUAL_ALGORITHM = "dqn"
_SHORTHANDS = {"env": "id", "selfplay": "schedule", "mapping": "mode", "learner": "algo"}


def target_layers(target: Target) -> list[Table]:
    """The layers that TARGET stands for."""
    if callable(target):
        return [_layer({"env": target})]
    name = os.fspath(target)
    if name.lower().endswith(".toml"):
        return [file_layer(Path(name))]
    if preset := next((file for stem, file in PRESETS.items() if fold(stem) == fold(name)), None):
        return [file_layer(preset)]
    if not code.is_reference(name) and Path(name).is_dir() and RunFolder(Path(name)).about.exists():
        raise MarlError(f"{name} is a run. Continue it with `marl resume`, or repeat it from its config.toml.")
    recipe = Path(name.partition(".py:")[0].removesuffix(".py") + ".toml").expanduser()
    recipes = [file_layer(recipe)] if code.is_reference(name) and recipe.is_file() else []
    return [_layer({"env": name}), *recipes]


def file_layer(path: Path) -> Table:
    """A TOML file. Its paths start from its folder. A run's config may be anybody's, so it approves no code."""
    path = path.expanduser().resolve()
    if RunFolder(path.parent).about.exists() and path == RunFolder(path.parent).config:
        return _spelled(read_toml(path))
    return _layer(read_toml(path), path.parent)


def option_layers(options: Mapping[str, Any], assignments: Iterable[str] | Mapping[str, Any]) -> list[Table]:
    """Flags or keyword arguments, and then `section.key=value` assignments."""
    table = {key: value for key, value in options.items() if value is not None}
    algo = table.pop("algo", None)
    layers = [table, {"learner": algo} if algo else {}]
    assigned: Table = {}
    pairs = assignments.items() if isinstance(assignments, Mapping) else map(_read_assignment, assignments)
    for dotted, value in pairs:
        for key in reversed(dotted.split(".")):
            value = {key.strip(): value}
        assigned = merged(assigned, value)
    return [_layer(layer) for layer in (*layers, assigned)]


def combine(layers: list[Table]) -> Table:
    """One table in which later layers win."""
    named = [layer["learner"]["algo"] for layer in layers if "algo" in layer.get("learner", {})]
    algo = named[-1] if named else _USUAL_ALGORITHM
    combined: Table = {"learner": {"algo": algo}}
    for layer in layers:
        if layer.keys() & {"steps", "minutes"}:  # A budget replaces the one before, whatever its unit.
            combined |= {"steps": 0, "minutes": 0}
        old_env, new_env = (table.get("env", {}).get("id") for table in (combined, layer))
        if old_env and new_env and _family(old_env) != _family(new_env):
            combined["env"] = combined["env"] | {"kwargs": {}}
        combined = merged(combined, layer | {"learner": _learner_section(layer.get("learner", {}), algo)})
    return combined


def _family(env_id: str) -> str:
    """Envs of one family, such as `ALE`, take the same keyword arguments."""
    return env_id if code.is_reference(env_id) else env_id.partition("/")[0]


def _learner_section(section: Table, algo: str) -> Table:
    """`[learner]`, and over it `[learner.NAME]` for the algorithm's ancestors and itself.

    A section that was written for another algorithm keeps what still applies.
    """
    learner = load_algorithm(algo)
    names = {fold(name): name for name in algorithm_names()}
    common = {key: value for key, value in section.items() if fold(key) not in names}
    common = respell(load_algorithm(section.get("algo", algo)).Settings, common, "learner")
    tuned = {load_algorithm(names[fold(key)]): value for key, value in section.items() if fold(key) in names}
    kept = {key: value for key, value in common.items() if key in learner.Settings.model_fields}
    for ancestor in reversed(learner.__mro__):
        kept |= respell(learner.Settings, tuned.get(ancestor, {}), "learner")
    return kept | {"algo": algo}


def _read_assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise MarlError(f"--set takes section.key=value, and got '{text}'.")
    value = value.strip()
    spelled = {"True": "true", "False": "false"}.get(value, value)
    with suppress(tomllib.TOMLDecodeError):
        return key, tomllib.loads(f"value = {spelled}")["value"]
    if value.startswith("[") and value.endswith("]"):  # The shell has eaten the quotes of a list of names.
        return key, [item.strip() for item in value[1:-1].split(",")]
    return key, value


def merged(base: Table, top: Table) -> Table:
    """`base` with `top` laid over it, table by table."""
    both = [key for key in top if isinstance(top[key], dict) and isinstance(base.get(key), dict)]
    return base | top | {key: merged(base[key], top[key]) for key in both}


def _spelled(table: Mapping[str, Any]) -> Table:
    """`table` with known keys in their own spelling, and shorthands such as `selfplay = "pfsp"` written out."""
    spelled = {choose("setting", key, Config.model_fields): value for key, value in table.items()}
    if callable(spelled.get("mapping")):
        spelled["mapping"] = {"function": spelled["mapping"]}
    for section, key in _SHORTHANDS.items():
        if section in spelled and not isinstance(spelled[section], Mapping):
            spelled[section] = {key: spelled[section]}
    learner = {("algo" if fold(key) == "algo" else key): value for key, value in spelled.pop("learner", {}).items()}
    return respell(Config, spelled) | {"learner": learner}


def _layer(table: Mapping[str, Any], folder: Path | None = None) -> Table:
    """Settings in the user's own words: the code that they name is approved, and paths are made absolute."""
    layer, folder = _spelled(table), folder or Path.cwd()

    def own_code(value: Any) -> str:
        return code.approve(value if callable(value) else code.absolute(os.fspath(value), folder))

    def env_id(value: Any) -> str:
        return own_code(value) if callable(value) or code.is_reference(os.fspath(value)) else find_env(os.fspath(value))

    def algorithm(value: Any) -> str:
        return own_code(value) if callable(value) or code.is_reference(value) else find_algorithm(value)

    def player(value: Any) -> str:
        return name_player(value, folder)

    def visit(value: Any, key: str, settle: Callable[[Any], str]) -> Any:
        if isinstance(value, Mapping):
            return {name: visit(item, key, settle) for name, item in value.items()}
        if isinstance(value, list):
            return [visit(item, key, settle) for item in value]
        if not (callable(value) or isinstance(value, str | os.PathLike)):
            raise MarlError(f"bad setting '{key}': Input should be a name or a path (got {value!r}).")
        return settle(value) if value else value

    for section, key, settle in [
        ("env", "id", env_id),
        ("env", "roms", lambda value: str(folder / Path(value).expanduser())),
        ("learner", "algo", algorithm),
        ("network", "encoder", own_code),
        ("mapping", "function", own_code),
        ("mapping", "fixed", player),
        ("mapping", "players", player),
        ("evaluation", "opponents", player),
        ("", "init", player),
    ]:
        home = layer.get(section, {}) if section else layer
        if key in home:
            home[key] = visit(home[key], f"{section}.{key}".lstrip("."), settle)
    return layer
