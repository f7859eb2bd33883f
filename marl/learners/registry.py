"""The algorithms that `--algo` can name."""

from marl.errors import choose
from marl.learners.base import Learner
from marl.learners.dqn import DQN
from marl.learners.pqn import PQN

ALGORITHMS: dict[str, type[Learner]] = {"dqn": DQN, "pqn": PQN}


def find_algorithm(name: str) -> str:
    """The registered name that `name` spells."""
    return choose("algorithm", str(name), ALGORITHMS)
