"""Finds an env by any usual spelling of its name, and builds it."""

import importlib
import importlib.util
import os
import pkgutil
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ale_py
import gymnasium
import pettingzoo
from pettingzoo.env_registry.exceptions import FailedToImport
from pydantic import ValidationError

from marl.env.adapters import adapt, is_env
from marl.env.conventions import resetter
from marl.env.factories import build
from marl.env.settings import EnvSettings
from marl.env.wrappers import wrap
from marl.errors import MarlError, UserCodeError, choose, fold, missing_extra, playing, unknown, user_code
from marl.settings import parse, respell
from marl.store import code
from marl.store.files import read_toml
from marl.store.run_folder import read_settings

type EnvName = str | os.PathLike[str] | Callable[..., Any]
_IMPLIED_KWARGS: dict[str, dict[str, Any]] = {
    # Without a render mode these two give blank or frozen observations.
    "butterfly/cooperative_pong": {"render_mode": "rgb_array"},
    "butterfly/pistonball": {"render_mode": "rgb_array", "continuous": False},
}
GYMNASIUM_FAMILIES = {"lbforaging": "lbforaging", "rware": "rware", "highway_env": "highway", "minigrid": "minigrid"}
"""The packages that register envs with Gymnasium and need no trust, each with the extra that installs it."""
_MAGENT_GAMES = ("adversarialpursuit", "battle", "battlefield", "combinedarms", "gather", "tigerdeer")
_OPENSPIEL = re.compile(r"open[-_]?spiel[:/](?P<game>.*)", re.IGNORECASE | re.DOTALL)
_SPELLING = re.compile(r"(?:(?P<family>.*)[/.])?(?P<name>.*?)(?:[-_]v(?P<version>\d+))?", re.IGNORECASE | re.DOTALL)


def pettingzoo_ids() -> list[str]:
    """The ids in PettingZoo's registry, with mpe2's if it is installed."""
    if importlib.util.find_spec("mpe2"):
        importlib.import_module("mpe2")
    return list(pettingzoo.aec_registry | pettingzoo.parallel_registry)


def magent_ids() -> list[str]:
    """The ids of MAgent2's envs, if it is installed."""
    package = importlib.util.find_spec("magent2")
    folders = [str(Path(own, "environments")) for own in (package and package.submodule_search_locations) or ()]
    names = [module.name.rpartition("_v") for module in pkgutil.iter_modules(folders)]
    return [f"magent2/{name}-v{version}" for name, _, version in names if version.isdigit()]


def find_env(name: str) -> str:
    """The registered id that `name` spells. A reference to code is its own id."""
    if game := _OPENSPIEL.fullmatch(name.strip()):
        if not importlib.util.find_spec("pyspiel"):
            raise missing_extra(name, "openspiel")
        from marl.env.openspiel import game_names  # OpenSpiel is an extra.

        return f"openspiel:{choose('OpenSpiel game with observation tensors', game['game'], game_names())}"
    package, _, member = name.partition(":")
    if package == "magent2" and member:
        name = f"magent2/{member}"
    if code.is_reference(name) or name in pettingzoo.aec_registry or name in gymnasium.registry:
        return name
    family, short, version = _spell(name)
    for packages in ((), filter(importlib.util.find_spec, GYMNASIUM_FAMILIES)):  # They are slow to import.
        for package in packages:
            importlib.import_module(package)
        newest_first = sorted(gymnasium.registry, key=lambda env_id: -int(_spell(env_id)[2] or 0))
        for env_id in (ids := [*pettingzoo_ids(), *newest_first, *magent_ids()]):
            its_family, its_short, its_version = _spell(env_id)
            if its_short == short and version in ("", its_version) and family in ("", its_family):
                return env_id
    if (family == "mpe" or short.startswith("simple")) and not importlib.util.find_spec("mpe2"):
        raise missing_extra(name, "mpe")
    if (family == "magent2" or short in _MAGENT_GAMES) and not magent_ids():
        raise missing_extra(name, "magent2")
    for package, extra in GYMNASIUM_FAMILIES.items():
        if short.startswith(extra.removeprefix("lb")) and not importlib.util.find_spec(package):
            raise missing_extra(name, extra)
    ids = [env_id for env_id in ids if _spell(env_id)[1] == short][:1] or ids  # The name is right, the rest is not.
    names = [env_id.rpartition("/")[2] for env_id in reversed(ids)]
    raise unknown("env", name, ids if family else names if version else [re.sub(r"-v\d+$", "", n) for n in names])


def name_env(env: EnvName, folder: Path | None = None) -> str:
    """The id to keep for an env that the user gave, from `folder` if it holds the file that says so."""
    if callable(env):
        return code.approve(env, folder)
    name = find_env(os.fspath(env))
    return code.approve(code.as_file(name, folder), folder) if code.is_reference(name) else name


def recipe_beside(name: str) -> Path | None:
    """`game.toml`, if there is one beside the env file `game.py`."""
    file = Path(re.sub(r"(?<=\.py):.*", "", name)).expanduser()
    return file.with_suffix(".toml") if file.suffix == ".py" and file.with_suffix(".toml").is_file() else None


def read_env(env: EnvName) -> dict[str, Any]:
    """The `id` and `kwargs` that `--env` stands for: those in a TOML file, or a name with those in its recipe."""
    if isinstance(env, partial) and not env.args and all(map(_is_literal, env.keywords.values())):
        return {"id": name_env(env.func), "kwargs": dict(env.keywords)}  # A later process can find this again.
    name = "" if callable(env) else os.fspath(env)
    if not name.lower().endswith(".toml"):
        recipe = recipe_beside(name)
        return {"id": name_env(env), "kwargs": _env_section(read_toml(recipe)).get("kwargs", {}) if recipe else {}}
    table, is_a_runs = read_settings(file := Path(name).expanduser())
    settings = parse(EnvSettings, _env_section(table), "env")
    with code.approving(not is_a_runs):
        env_id = name_env(settings.id, file.resolve().parent)
    return {"id": env_id, "kwargs": settings.kwargs}


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_literal, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str)


def _env_section(table: dict[str, Any]) -> dict[str, Any]:
    section: Any = next((value for key, value in table.items() if fold(key) == "env"), {})
    return respell(EnvSettings, {"id": section} if isinstance(section, str) else section, "env")


def _spell(name: str) -> tuple[str, str, str]:
    parts = _SPELLING.fullmatch(name.strip())
    assert parts
    family = fold(parts["family"] or "").removeprefix("pettingzoo.").replace("mpe2", "mpe")
    family = "magent2" if family.startswith("magent") else family
    return family, fold(parts["name"]), parts["version"] or ""


def make_env(settings: EnvSettings, wrappers: list[dict[str, Any]]) -> Any:
    """A new PettingZoo env, or a Gymnasium env of one agent, inside its third-party wrappers."""
    is_code = code.is_reference(settings.id)
    try:
        with user_code(f"making the env {settings.id}"):
            env = _make_from_code(settings) if is_code else _make_registered(settings)
    except UserCodeError as error:
        if not (missing := _missing_arguments(error.__cause__)):
            raise
        flags = " ".join(f"--set env.kwargs.{name}=..." for name in missing)
        raise UserCodeError(f"{error}\nIf that is an argument of the env, pass {flags}") from error
    if not is_env(env):
        raise MarlError(f"{settings.id} gave a {type(env).__name__}, which is not a PettingZoo or Gymnasium env.")
    with playing(settings.id):
        env = adapt(env, settings.split_tuples)
        if wrappers and is_code and not _has_spaces(env):
            resetter(env)(1)  # Wrappers read the spaces at once.
    for wrapper in wrappers:
        env = wrap(env, **wrapper)
    return env


def _missing_arguments(error: BaseException | None) -> list[str]:
    if isinstance(error, ValidationError):
        return [".".join(map(str, own["loc"])) for own in error.errors() if own["type"] == "missing"]
    listed = re.search(r"missing \d+ required .*arguments?: (.*)", str(error))
    return re.findall(r"'(\w+)'", listed[1]) if listed else []


def _has_spaces(env: Any) -> bool:
    try:
        return all(None not in (env.observation_space(own), env.action_space(own)) for own in env.possible_agents)
    except AttributeError, LookupError, TypeError:
        return isinstance(env, gymnasium.Env)


def _make_from_code(settings: EnvSettings) -> Any:
    package, _, env_id = settings.id.rpartition(":")
    if not code.is_registered_name(env_id):
        return build(code.load(settings.id), settings.id, settings.kwargs)
    if package not in GYMNASIUM_FAMILIES:
        code.load(settings.id)
    elif importlib.util.find_spec(package):
        importlib.import_module(package)
    else:
        raise missing_extra(settings.id, GYMNASIUM_FAMILIES[package])
    known = [*gymnasium.registry, *pettingzoo.parallel_registry, *pettingzoo.aec_registry]
    return _make_registered(settings.model_copy(update={"id": choose("env", env_id, known)}))


def _make_gymnasium(env_id: str, kwargs: dict[str, Any]) -> Any:
    """Gymnasium's checker is left out, since it knows only envs of one agent, and the probe checks more."""
    return gymnasium.make(env_id, **{"disable_env_checker": True} | kwargs)


def _make_registered(settings: EnvSettings) -> Any:
    env_id = find_env(settings.id)
    if env_id in gymnasium.registry:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # Or each copy prints a banner.
        return _make_gymnasium(env_id, settings.kwargs)
    family = env_id.partition("/")[0]
    if family == "magent2":
        module = importlib.import_module(f"magent2.environments.{env_id.partition('/')[2].replace('-', '_')}")
        return module.parallel_env(**settings.kwargs)
    if game := _OPENSPIEL.fullmatch(env_id):
        from marl.env.openspiel import make_game  # OpenSpiel is an extra.

        return make_game(game["game"], **settings.kwargs)
    kwargs = _IMPLIED_KWARGS.get(env_id.rpartition("-v")[0], {}) | settings.kwargs
    if family == "atari":
        kwargs.setdefault("auto_rom_install_path", settings.roms or Path(ale_py.__file__).parent)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered by casting")
            if env_id in pettingzoo.parallel_registry:
                return pettingzoo.make("parallel", env_id, **kwargs)
            return pettingzoo.make("aec", env_id, **kwargs)
    except (FailedToImport, ImportError) as error:
        raise missing_extra(env_id, family) from error
