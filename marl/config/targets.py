"""What there is to train on."""

import importlib.util
from dataclasses import dataclass

import gymnasium

from marl.config.layers import PRESETS
from marl.env.catalog import pettingzoo_ids

# A module that each extra brings.
_EXTRAS = {"classic": "rlcard", "butterfly": "pymunk", "sisl": "Box2D", "mpe": "mpe2"}


@dataclass(frozen=True)
class Targets:
    """The names that `marl train` knows."""

    presets: list[str]
    installed: dict[str, list[str]]
    """Env ids by family."""
    missing_extras: list[str]


def list_targets() -> Targets:
    """The presets, PettingZoo's envs, and Gymnasium's small games. Any other Gymnasium id works too."""
    missing = [extra for extra, module in _EXTRAS.items() if not importlib.util.find_spec(module)]
    installed: dict[str, list[str]] = {}
    for env_id in sorted(pettingzoo_ids()):
        if (family := env_id.partition("/")[0]) not in missing:
            installed.setdefault(family, []).append(env_id)
    installed["gymnasium"] = [
        env_id
        for env_id, spec in gymnasium.registry.items()
        if str(spec.entry_point).startswith(("gymnasium.envs.classic_control", "gymnasium.envs.toy_text"))
    ]
    return Targets(list(PRESETS), installed, missing)
