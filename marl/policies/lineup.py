"""The policy file: a run's policies at one moment, with all that they need to play."""

import copy
from bisect import bisect
from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from marl.env.catalog import make_env
from marl.env.description import GameSettings
from marl.env.roster import family_of
from marl.env.settings import EnvSettings
from marl.errors import MarlError, choose, unknown
from marl.networks.designs import design_named, name_of
from marl.networks.network import Network
from marl.networks.policy_value import PolicyValueNetwork
from marl.networks.settings import NetworkSettings
from marl.pipeline.settings import PipelineSettings
from marl.pipeline.team_observation_spec import observation_spec_of
from marl.policies.player import Player, TeamPlayer
from marl.policies.policy import GreedyPolicy, SamplingPolicy
from marl.policies.searching import SearchPolicy
from marl.settings import parse
from marl.spaces.seat_spaces import AgentSpaces, TeamSpaces
from marl.store import code
from marl.store.origin import Origin
from marl.store.tensors import load_state, save_state

_ABOUT = ("algo", "seating", "fixed", "step", "agents", "teams", "mixture", "samples", "epsilon", "trained_as")


@dataclass(frozen=True)
class Lineup:
    """Trained policies and the seats that they take. `marl.load` returns one."""

    env: EnvSettings
    pipeline: PipelineSettings
    network: NetworkSettings
    algo: str
    networks: dict[str, Network]
    """The network of each policy, by its name."""
    seating: dict[str, str | None]
    """The policy of each agent or team; None where no trained policy fits."""
    fixed: dict[str, str]
    """The agents that fixed players played in training."""
    step: int
    agents: list[str]
    """The env's agents, in its own order."""
    teams: dict[str, list[str]]
    game: GameSettings
    samples: bool
    """Whether its policies draw their actions, as they did in training, and do not always take the best."""
    epsilon: float
    """The chance of a random action when a Q-learner's policy samples."""
    trained_as: dict[str, list[int]]
    """The numbers of the agents that each policy played in training, where that is known."""
    mixture: list[list[tuple[float, dict[str, str]]]] = field(default_factory=list)
    """For each side, the odds of each of some seatings. `seating` is then the likeliest."""
    algos: dict[str, str] = field(default_factory=dict)
    """The algorithm of each policy, if they had settings of their own."""
    trust: bool = False
    simulations: int = 0
    """The simulations that its players search each move with, where they have the env; 0 for the networks alone."""

    def __repr__(self) -> str:
        return f"Lineup({self.env.describe()!r}, policies={[*self.networks]}, step={self.step})"

    def player(self, agent: Any = None, *, sample: bool | None = None, seed: int | None = None) -> Player:
        """A player for one episode as `agent`, which can be left out in a game of one. A mixture is drawn from.

        `sample` overrides whether it draws its actions, and `seed` makes its draws repeat.
        """
        name = self.agents[0] if agent is None and len(self.agents) == 1 else str(agent)
        if name not in self.agents and (spawned := f"{family_of(name)}#0") in self.agents:
            name = spawned
        if name not in self.agents:
            raise unknown("agent", name, self.agents)
        rng = np.random.default_rng(seed)
        lineup, network = self.sampling(sample), self.draw(rng).network_of(name)
        search = lineup.search_with(network, rng)
        return Player(lineup.policy_of(network, rng), self.agents.index(name), search, self.agents)

    def team(self, name: str | None = None, *, sample: bool | None = None, seed: int | None = None) -> TeamPlayer:
        """A player for one episode as a team, whose name can be left out if the run has trained only one."""
        trained = [team for team, members in self.teams.items() if members[0] not in self.fixed]
        if name is None and len(trained) != 1:
            advice = f"name one of {', '.join(trained)}" if trained else "use player(agent)"
            raise MarlError(f"this run has {len(trained)} teams, so {advice}.")
        name = trained[0] if name is None else choose("team", name, self.teams)
        members, rng = self.teams[name], np.random.default_rng(seed)
        policy = self.sampling(sample).policy_of(self.draw(rng).network_of(name, whole_team=True), rng)
        return TeamPlayer(policy, self.agents.index(members[0]), members)

    def sampling(self, sample: bool | None) -> Lineup:
        """The same policies, drawing their actions or greedy as `sample` says; with None, as they are."""
        return self if sample is None else replace(self, samples=sample)

    def searching(self, simulations: int | None = None) -> Lineup:
        """The same policies, searching each move with so many simulations; with None, as many as is usual for them."""
        heads = [own.head_settings for own in self.networks.values() if isinstance(own, PolicyValueNetwork)]
        if simulations and not heads:
            raise MarlError(f"a policy of {self.algo} cannot search. Train one with --algo alphazero.")
        usual = heads[0].play_simulations if heads else 0
        return replace(self, simulations=usual if simulations is None else simulations)

    def policy_of(self, network: Network, rng: np.random.Generator) -> GreedyPolicy | SamplingPolicy:
        """The policy that acts with one of this lineup's networks."""
        return SamplingPolicy(network, self.epsilon, rng) if self.samples else GreedyPolicy(network)

    def search_with(self, network: Network, rng: np.random.Generator) -> SearchPolicy | None:
        """The policy that searches with one of this lineup's networks; None if the network plays alone."""
        if self.simulations and isinstance(network, PolicyValueNetwork):
            return SearchPolicy(network, self.simulations, self.samples, rng)
        return None

    def draw(self, rng: np.random.Generator | None = None) -> Lineup:
        """Who plays one episode: a draw from the mixture, if this is one."""
        if not self.mixture:
            return self
        rng, seating = rng or np.random.default_rng(), dict(self.seating)
        for side in self.mixture:
            edges = list(accumulate(odds for odds, _ in side))
            seating |= side[bisect(edges, rng.random() * edges[-1], hi=len(side) - 1)][1]
        return replace(self, seating=seating, mixture=[])

    def make_env(self, **kwargs: Any) -> Any:
        """The env that `player` expects, with its third-party wrappers. `kwargs` go to its factory."""
        with code.trusting(self.trust):
            return make_env(self.env.model_copy(update={"kwargs": self.env.kwargs | kwargs}), self.pipeline.wrappers)

    def seat_of(self, agent: str) -> str:
        """The agent's team, or else the agent itself."""
        return next((team for team, members in self.teams.items() if agent in members), agent)

    def network_of(self, name: str, whole_team: bool = False) -> Network:
        """The network that plays an agent, or with `whole_team` a team."""
        seat = name if whole_team else self.seat_of(name)
        policy = self.seating[seat]
        if policy is None:
            raise MarlError(f"no policy of this run fits the spaces of '{name}'.")
        network = self.networks[policy]
        if whole_team or seat not in self.teams:
            return network
        if own := network.member(self.teams[seat].index(name)):
            return own
        raise MarlError(f"'{name}' is controlled together with the rest of its team. Use team('{seat}').")

    def only(self, policy: str) -> Lineup:
        """A lineup with one of these policies in every seat."""
        name = choose("policy", policy, self.networks)
        seating: dict[str, str | None] = dict.fromkeys(self.seating, name)
        return replace(self, networks={name: self.networks[name]}, seating=seating, mixture=[])

    def frozen(self) -> Lineup:
        """A copy that shares no weights with this one."""
        parts = (part for network in self.networks.values() for part in network.modules())
        keep_views = {id(part.view): part.view for part in parts if isinstance(part, Network)}
        networks = copy.deepcopy(self.networks, keep_views)
        return replace(self, networks={name: net.requires_grad_(False) for name, net in networks.items()})

    def to(self, device: str) -> Lineup:
        """Move the networks to `device`."""
        for network in self.networks.values():
            network.to(device)
        return self

    def save(self, path: str | Path, origin: Origin | None = None) -> None:
        """Write the policy file. Weights that are not finite are refused. `origin` is that of the run that holds it."""
        for name, network in self.networks.items():
            network.check_finite(name)
        state, path = self.state(), Path(path).expanduser()
        save_state(path, "policy", state | {"origin": asdict(origin or Origin.of(path.parent, state))})

    def state(self) -> dict[str, Any]:
        """What the policy file holds."""
        policies = {
            name: {
                "spaces": network.view.spaces.model_dump(),
                "class": name_of(type(network)),
                "head": network.head_settings.model_dump(),
                **({"network": network.settings.model_dump(mode="json")} if self.algos else {}),
                "weights": {key: weight.cpu() for key, weight in network.state_dict().items()},
            }
            for name, network in self.networks.items()
        }
        sections = {key: getattr(self, key).model_dump(mode="json") for key in ("env", "pipeline", "network", "game")}
        about = {key: getattr(self, key) for key in _ABOUT} | ({"algos": self.algos} if self.algos else {})
        return sections | about | {"policies": policies, "simulations": self.simulations}

    @classmethod
    def read(cls, path: str | Path) -> Lineup:
        """Read a policy file."""
        state = load_state(path := Path(path).expanduser(), "policy")
        folder = path.parent.parent if path.parent.name == "snapshots" else path.parent
        return cls.of(Origin(**state.pop("origin")).found_from(folder, state))

    @classmethod
    def of(cls, state: dict[str, Any]) -> Lineup:
        """The lineup that gave `state`."""
        teams = [[state["agents"].index(agent) for agent in members] for members in state["teams"].values()]
        pipeline = parse(PipelineSettings, state["pipeline"], "pipeline")
        settings = parse(NetworkSettings, state["network"], "network")
        networks = {}
        for name, policy in state["policies"].items():
            spaces = (TeamSpaces if "members" in policy["spaces"] else AgentSpaces).model_validate(policy["spaces"])
            view, design = (
                observation_spec_of(spaces, pipeline, len(state["agents"]), teams),
                design_named(policy["class"]),
            )
            own = parse(NetworkSettings, policy.get("network", state["network"]), "network")
            networks[name] = design(view, own, design.Head(**policy["head"])).requires_grad_(False)
            networks[name].take_weights(policy["weights"])
            if agents := state["trained_as"].get(name.partition("@")[0]):
                networks[name].keep_to_agents(agents)
        env, game = parse(EnvSettings, state["env"], "env"), parse(GameSettings, state["game"], "game")
        about = {key: state[key] for key in _ABOUT} | {"algos": state.get("algos", {})}
        about["simulations"] = state.get("simulations", 0)
        return cls(env, pipeline, settings, networks=networks, game=game, **about)
