"""The policy file: a run's policies at one moment, with all that they need to play."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from marl.env.catalog import make_env
from marl.env.roster import family_of
from marl.env.settings import EnvSettings, PipelineSettings
from marl.env.spaces import AgentSpaces
from marl.env.view import View
from marl.errors import MarlError, choose, unknown
from marl.networks.network import Network
from marl.networks.settings import NetworkSettings
from marl.policies.player import Player
from marl.settings import parse
from marl.store import code
from marl.store.tensors import load_state, save_state


@dataclass(frozen=True)
class Lineup:
    """Trained policies and the seats that they take. `marl.load` returns one."""

    env: EnvSettings
    pipeline: PipelineSettings
    network: NetworkSettings
    algo: str
    networks: dict[str, Network]
    """By policy name."""
    seating: dict[str, str | None]
    """The policy of each agent, in the env's order; None where no trained policy fits."""
    fixed: dict[str, str]
    """The agents that fixed players played in training."""
    step: int
    trust: bool = False

    def player(self, agent: Any = None) -> Player:
        """A player for one episode as `agent`, which can be left out in a game of one."""
        agents = list(self.seating)
        name = agents[0] if agent is None and len(agents) == 1 else str(agent)
        if name not in agents and (spawned := f"{family_of(name)}#0") in agents:
            name = spawned
        if name not in agents:
            raise unknown("agent", name, agents)
        return Player(self.network_of(name), agents.index(name), len(agents))

    def make_env(self, **kwargs: Any) -> Any:
        """The env that `player` expects, with its third-party wrappers. `kwargs` go to its factory."""
        with code.trusting(self.trust):
            return make_env(self.env.model_copy(update={"kwargs": self.env.kwargs | kwargs}), self.pipeline.wrappers)

    def network_of(self, agent: str) -> Network:
        """The network that plays `agent`."""
        name = self.seating[agent]
        if name is None:
            raise MarlError(f"no policy of this run fits the spaces of '{agent}'.")
        return self.networks[name]

    def only(self, policy: str) -> "Lineup":
        """One policy in every seat."""
        name = choose("policy", policy, self.networks)
        return replace(self, networks={name: self.networks[name]}, seating=dict.fromkeys(self.seating, name))

    def frozen(self) -> "Lineup":
        """A copy that shares no weights with this one."""
        keep_views = {id(network.view): network.view for network in self.networks.values()}
        networks = copy.deepcopy(self.networks, keep_views)
        return replace(self, networks={name: net.requires_grad_(False) for name, net in networks.items()})

    def to(self, device: str) -> "Lineup":
        """Move the networks to `device`."""
        for network in self.networks.values():
            network.to(device)
        return self

    def save(self, path: Path) -> None:
        """Write the policy file. Weights that are not finite are refused, so they never replace good ones."""
        for name, network in self.networks.items():
            if not all(parameter.isfinite().all() for parameter in network.parameters()):
                raise MarlError(
                    f"the weights of the policy '{name}' have become NaN or infinite. "
                    "Look for NaN in the observations with `marl check`, or lower learner.learning_rate."
                )
        policies = {
            name: {
                "spaces": network.view.spaces.model_dump(),
                "class": "" if type(network) is Network else code.reference_to(type(network)),
                "head": network.head_settings.model_dump(),
                "weights": network.state_dict(),
            }
            for name, network in self.networks.items()
        }
        sections = {key: getattr(self, key).model_dump(mode="json") for key in ("env", "pipeline", "network")}
        about = {"algo": self.algo, "seating": self.seating, "fixed": self.fixed, "step": self.step}
        save_state(path, "policy", sections | about | {"policies": policies})

    @classmethod
    def read(cls, path: Path) -> "Lineup":
        """Read a policy file."""
        state = load_state(path, "policy")
        pipeline = parse(PipelineSettings, state["pipeline"], "pipeline")
        settings = parse(NetworkSettings, state["network"], "network")
        networks = {}
        for name, policy in state["policies"].items():
            view = View(AgentSpaces.model_validate(policy["spaces"]), pipeline, len(state["seating"]))
            design = code.load(policy["class"]) if policy["class"] else Network
            networks[name] = design(view, settings, design.Head(**policy["head"])).requires_grad_(False)
            networks[name].take_weights(policy["weights"])
        env = parse(EnvSettings, state["env"], "env")
        return cls(env, pipeline, settings, state["algo"], networks, state["seating"], state["fixed"], state["step"])
