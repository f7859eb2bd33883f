"""The algorithms that `--algo` can name: marl's own, those of installed packages, and `file.py:Class`."""

import inspect
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from marl.errors import MarlError, choose, user_code
from marl.learners.alphazero import AlphaZero
from marl.learners.apo import APO
from marl.learners.base import Learner
from marl.learners.bc import BC
from marl.learners.bootstrap import Bootstrap
from marl.learners.cql import CQL
from marl.learners.dqn import DQN
from marl.learners.mmd import MMD
from marl.learners.ppo import MAPPO, PPO
from marl.learners.pqn import PQN
from marl.learners.rainbow import Rainbow
from marl.learners.team_dqn import QMIX, VDN, Branching, CentralDQN
from marl.networks import designs
from marl.networks.network import Network
from marl.store import code

ENTRY_POINT_GROUP = "marl.algorithms"
BUILT_IN: dict[str, type[Learner]] = {
    "dqn": DQN,
    "rainbow": Rainbow,
    "bootstrap": Bootstrap,
    "pqn": PQN,
    "central-dqn": CentralDQN,
    "branching": Branching,
    "vdn": VDN,
    "qmix": QMIX,
    "ppo": PPO,
    "mappo": MAPPO,
    "apo": APO,
    "mmd": MMD,
    "alphazero": AlphaZero,
    "bc": BC,
    "cql": CQL,
}


@dataclass(frozen=True)
class Algorithms:
    """What each algorithm is, by name."""

    algorithms: dict[str, str]


def algorithm_names() -> list[str]:
    """The registered names."""
    return list(BUILT_IN | _plugins())


def list_algorithms() -> Algorithms:
    """The registered algorithms, each with the first line of its docstring."""
    return Algorithms(
        {name: (inspect.getdoc(load_algorithm(name)) or "").partition("\n")[0] for name in algorithm_names()}
    )


def find_algorithm(name: str) -> str:
    """The registered name that `name` spells. A reference to code is its own name."""
    return name if name in BUILT_IN or code.is_reference(name) else choose("algorithm", name, algorithm_names())


def name_algorithm(algo: str | type[Learner], folder: Path) -> str:
    """The name to keep for an algorithm that the user gave. Its code, and that of its network, are approved."""
    name = find_algorithm(algo) if isinstance(algo, str) and not code.is_reference(algo) else code.approve(algo, folder)
    if (network := getattr(load_algorithm(name), "Network", Network)) not in designs.BUILT_IN.values():
        code.approve(network)
    return name


def load_algorithm(name: str) -> type[Learner]:
    """The learner class with that name."""
    name = find_algorithm(name)
    if name in BUILT_IN:
        return BUILT_IN[name]
    with user_code(f"loading the algorithm {name}"):
        found = code.load(name) if code.is_reference(name) else _plugins()[name].load()
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise MarlError(
            f"the algorithm '{name}' should be a subclass of marl.learners.base.Learner, named as FILE.py:Class."
        )
    if inspect.isabstract(found):
        raise MarlError(f"the algorithm '{name}' lacks the methods {', '.join(sorted(found.__abstractmethods__))}.")
    return found


@cache
def _plugins() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group=ENTRY_POINT_GROUP)}
