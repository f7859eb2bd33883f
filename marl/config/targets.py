"""What there is to train on."""

import importlib.util
from dataclasses import dataclass

import gymnasium

from marl.config.layers import PRESETS
from marl.env.catalog import magent_ids, pettingzoo_ids

# For each extra, a module that it brings, and examples of its envs where there are too many to list.
_EXTRAS: dict[str, tuple[str, list[str]]] = {
    "classic": ("rlcard", []),
    "butterfly": ("pymunk", []),
    "sisl": ("Box2D", []),
    "mpe": ("mpe2", []),
    "magent2": ("magent2", []),
    "openspiel": ("pyspiel", ["openspiel:kuhn_poker", "openspiel:leduc_poker", "openspiel:goofspiel"]),
    "lbforaging": ("lbforaging", ["lbforaging:Foraging-8x8-2p-2f-coop-v3", "lbforaging:Foraging-2s-10x10-3p-3f-v3"]),
    "rware": ("rware", ["rware:rware-tiny-2ag-v2", "rware:rware-small-4ag-v2"]),
    "highway": ("highway_env", ["highway_env:intersection-multi-agent-v2", "highway_env:highway-fast-v0"]),
    "minigrid": ("minigrid", ["minigrid:MiniGrid-Empty-5x5-v0", "minigrid:MiniGrid-DoorKey-5x5-v0"]),
}


@dataclass(frozen=True)
class Targets:
    """The names that `marl train` knows."""

    presets: list[str]
    installed: dict[str, list[str]]
    """Env ids by family. A family has the name of the extra that installs it."""
    missing_extras: list[str]
    extras: list[str]
    """The families that are extras, whether installed or not."""
    abridged: list[str]
    """The families of which `installed` has only examples."""


def list_targets() -> Targets:
    """The presets, the envs of each installed family, and Gymnasium's small games. Any Gymnasium id works too."""
    missing = [extra for extra, (module, _) in _EXTRAS.items() if not importlib.util.find_spec(module)]
    installed: dict[str, list[str]] = {}
    for env_id in sorted([*pettingzoo_ids(), *magent_ids()]):
        if (family := env_id.partition("/")[0]) not in missing:
            installed.setdefault(family, []).append(env_id)
    examples = {extra: ids for extra, (_, ids) in _EXTRAS.items() if ids and extra not in missing}
    installed |= examples
    installed["gymnasium"] = [
        env_id
        for env_id, spec in gymnasium.registry.items()
        if str(spec.entry_point).startswith(("gymnasium.envs.classic_control", "gymnasium.envs.toy_text"))
    ]
    return Targets(list(PRESETS), installed, missing, list(_EXTRAS), list(examples))
