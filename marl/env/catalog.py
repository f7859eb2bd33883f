"""Finds an env by any usual spelling of its name, and builds it."""

import importlib
import importlib.util
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import ale_py
import gymnasium
import pettingzoo
from pettingzoo.env_registry.exceptions import FailedToImport

from marl.env.settings import EnvSettings
from marl.env.wrappers import wrap
from marl.errors import MarlError, fold, missing_extra, unknown, user_code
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
_SPELLING = re.compile(r"(?:(?P<family>.*)[/.])?(?P<name>.*?)(?:[-_]v(?P<version>\d+))?", re.IGNORECASE | re.DOTALL)


def pettingzoo_ids() -> list[str]:
    """The ids in PettingZoo's registry, with mpe2's if it is installed."""
    if importlib.util.find_spec("mpe2"):
        importlib.import_module("mpe2")
    return list(pettingzoo.aec_registry | pettingzoo.parallel_registry)


def find_env(name: str) -> str:
    """The registered id that `name` spells. A reference to code is its own id."""
    if code.is_reference(name) or name in pettingzoo.aec_registry:
        return name
    family, short, version = _spell(name)
    ids = [*pettingzoo_ids(), *sorted(gymnasium.registry, key=lambda env_id: -int(_spell(env_id)[2] or 0))]
    for env_id in ids:
        its_family, its_short, its_version = _spell(env_id)
        if its_short == short and version in ("", its_version) and family in ("", its_family):
            return env_id
    if (family == "mpe" or short.startswith("simple")) and not importlib.util.find_spec("mpe2"):
        raise missing_extra(name, "mpe")
    ids = [env_id for env_id in ids if _spell(env_id)[1] == short][:1] or ids  # The name is right, the rest is not.
    names = [env_id.rpartition("/")[2] for env_id in reversed(ids)]
    raise unknown("env", name, ids if family else names if version else [re.sub(r"-v\d+$", "", n) for n in names])


def name_env(env: EnvName, folder: Path | None = None) -> str:
    """The id to keep for an env that the user gave, from `folder` if it holds the file that says so."""
    return code.approve(env, folder) if callable(env) or code.is_reference(os.fspath(env)) else find_env(os.fspath(env))


def recipe_beside(name: str) -> Path | None:
    """`game.toml`, if there is one beside the env file `game.py`."""
    file = Path(re.sub(r"(?<=\.py):.*", "", name)).expanduser()
    return file.with_suffix(".toml") if file.suffix == ".py" and file.with_suffix(".toml").is_file() else None


def read_env(env: EnvName) -> dict[str, Any]:
    """The `id` and `kwargs` that `--env` stands for: those in a TOML file, or a name with those in its recipe."""
    name = "" if callable(env) else os.fspath(env)
    if not name.lower().endswith(".toml"):
        recipe = recipe_beside(name)
        return {"id": name_env(env), "kwargs": _env_section(read_toml(recipe)).get("kwargs", {}) if recipe else {}}
    table, is_a_runs = read_settings(file := Path(name).expanduser())
    settings = parse(EnvSettings, _env_section(table), "env")
    with code.approving(not is_a_runs):
        env_id = name_env(settings.id, file.resolve().parent)
    return {"id": env_id, "kwargs": settings.kwargs}


def _env_section(table: dict[str, Any]) -> dict[str, Any]:
    section: Any = next((value for key, value in table.items() if fold(key) == "env"), {})
    return respell(EnvSettings, {"id": section} if isinstance(section, str) else section, "env")


def _spell(name: str) -> tuple[str, str, str]:
    parts = _SPELLING.fullmatch(name.strip())
    assert parts
    family = fold(parts["family"] or "").removeprefix("pettingzoo.").replace("mpe2", "mpe")
    return family, fold(parts["name"]), parts["version"] or ""


def make_env(settings: EnvSettings, wrappers: list[dict[str, Any]]) -> Any:
    """A new PettingZoo or Gymnasium env, inside its third-party wrappers."""
    with user_code(f"making the env {settings.id}"):
        is_users = code.is_reference(settings.id)
        env = _factory(settings.id)(**settings.kwargs) if is_users else _make_registered(settings)
    if not isinstance(env, pettingzoo.ParallelEnv | pettingzoo.AECEnv | gymnasium.Env):
        raise MarlError(f"{settings.id} gave a {type(env).__name__}, which is not a PettingZoo or Gymnasium env.")
    for wrapper in wrappers:
        env = wrap(env, **wrapper)
    return env


def _factory(reference: str) -> Callable[..., Any]:
    found = code.load(reference)
    if isinstance(found, ModuleType):
        found = getattr(found, "parallel_env", None) or getattr(found, "env", None)
    if not callable(found):
        raise MarlError(f"{reference} should offer a function parallel_env() or env(), or be named as FILE.py:factory.")
    factory: Callable[..., Any] = found
    return factory


def _make_registered(settings: EnvSettings) -> Any:
    env_id = find_env(settings.id)
    if env_id in gymnasium.registry:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # Or each copy prints a banner.
        return gymnasium.make(env_id, **settings.kwargs)
    family = env_id.partition("/")[0]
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
