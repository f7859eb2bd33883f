"""Small envs whose right answers are known."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Toy(ParallelEnv):
    """A parallel env that a subclass fills in. By default, agents see the clock and are cut off after 3 steps."""

    metadata = {"name": "toy"}
    possible_agents = ["a", "b"]
    sees = spaces.Box(0, 1000, (2,), np.float32)
    does = spaces.Discrete(2)
    length = 3

    def __init__(self):
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return self.sees

    def action_space(self, agent):
        return self.does

    def observe(self, agent):
        return np.full(2, self.clock, np.float32)

    def reward(self, agent, actions):
        return 0.0

    def dies(self, agent, actions):
        return False

    def arrivals(self):
        return self.possible_agents[:] if self.clock == 0 else []

    def info(self, agent):
        return {}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.clock = 0
        self.agents = self.arrivals()
        return {agent: self.observe(agent) for agent in self.agents}, {agent: self.info(agent) for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        self.clock += 1
        everyone = self.agents + self.arrivals()
        rewards = {agent: self.reward(agent, actions) if agent in actions else 0.0 for agent in everyone}
        dead = {agent: agent in actions and self.dies(agent, actions) for agent in everyone}
        cut = dict.fromkeys(everyone, self.clock >= self.length)
        self.agents = [agent for agent in everyone if not (dead[agent] or cut[agent])]
        return {a: self.observe(a) for a in everyone}, rewards, dead, cut, {a: self.info(a) for a in everyone}


class Parade(Toy):
    """`a` dies on step 2, `b` arrives on step 1, and `c` stays, with other spaces. Step t pays t."""

    possible_agents = ["a", "b", "c"]
    length = 4

    def observation_space(self, agent):
        return spaces.Discrete(5, start=10) if agent == "c" else self.sees

    def action_space(self, agent):
        return spaces.Discrete(3, start=-1) if agent == "c" else self.does

    def observe(self, agent):
        return np.int64(10 + self.clock) if agent == "c" else super().observe(agent)

    def arrivals(self):
        return {0: ["a", "c"], 1: ["b"]}.get(self.clock, [])

    def reward(self, agent, actions):
        return float(self.clock)

    def dies(self, agent, actions):
        return agent == "a" and self.clock == 2


class Hatchery(Toy):
    """Has no `possible_agents`. A chick hatches on every step, lives for two, and earns its action."""

    length = 6

    @property
    def possible_agents(self):
        raise AttributeError

    def arrivals(self):
        return [f"chick_{self.clock}"]

    def reward(self, agent, actions):
        return float(actions[agent])

    def dies(self, agent, actions):
        return self.clock - int(agent.partition("_")[2]) == 2


class Lease(Toy):
    """Action 0 earns 1 on every step for ever; action 1 earns 4 once. An unseen time limit must not make it sell."""

    def observe(self, agent):
        return np.ones(2, np.float32)

    def reward(self, agent, actions):
        return 4.0 if actions[agent] else 1.0

    def dies(self, agent, actions):
        return bool(actions[agent])


class Decoy(Toy):
    """From room 0, action 0 ends with 0.5, and action 1 leads to room 1, where the action worth 1 is masked in `info`
    and the other is worth 0. A target that ignores the mask can be lured there."""

    possible_agents = ["a"]

    def info(self, agent):
        return {"action_mask": np.array([1, self.clock == 0], np.int8)}

    def reward(self, agent, actions):
        assert self.clock == 1 or actions[agent] == 0
        return 0.5 if self.clock == 1 and actions[agent] == 0 else 0.0

    def dies(self, agent, actions):
        return self.clock == 2 or actions[agent] == 0


class Signal(Toy):
    """One step. The right action of a Dict space is spread over a picture, a board and a tuple."""

    possible_agents = ["a"]
    sees = spaces.Dict(
        camera=spaces.Box(0, 255, (3, 16, 16), np.uint8),
        board=spaces.Box(0, 1, (5, 5, 2), np.int8),
        rest=spaces.Tuple([spaces.Discrete(2, start=5), spaces.MultiBinary(2), spaces.Box(-np.inf, np.inf, ())]),
    )
    does = spaces.Dict({1: spaces.Discrete(2), 2: spaces.MultiDiscrete([2, 2], start=[0, 5])})

    def observe(self, agent):
        if self.clock == 0:
            self.bits = self.rng.integers(2, size=3)
        camera, board = np.zeros((3, 16, 16), np.uint8), np.zeros((5, 5, 2), np.int8)
        camera[0, :, 8 * self.bits[0] :][:, :8], board[2, 2, self.bits[1]] = 255, 1
        return {"camera": camera, "board": board, "rest": (5 + self.bits[2], np.ones(2, np.int8), np.float32(1e4))}

    def reward(self, agent, actions):
        return float(np.sum(np.array([actions[agent][1], *actions[agent][2]]) - [0, 0, 5] == self.bits))

    def dies(self, agent, actions):
        return True


class Duel(Toy):
    """One step of a zero-sum game in which the higher action wins."""

    does = spaces.Discrete(3)

    def observe(self, agent):
        return self.rng.random(2, np.float32)

    def reward(self, agent, actions):
        return float(np.sign(2 * actions[agent] - sum(actions.values())))

    def dies(self, agent, actions):
        return True


class Hands(Duel):
    """Rock, paper and scissors."""

    def observe(self, agent):
        return np.ones(2, np.float32)

    def reward(self, agent, actions):
        return float((2 * actions[agent] - sum(actions.values()) + 1) % 3 - 1)


class Dials(Toy):
    """One step. Each agent sees targets for its own dials, and earns 1 for each that it matches."""

    count = 3

    def observation_space(self, agent):
        return spaces.MultiDiscrete([4] * self.count)

    def action_space(self, agent):
        return spaces.Dict({dial: spaces.Discrete(4, start=dial) for dial in range(self.count)})

    def observe(self, agent):
        if self.clock == 0 and agent == self.agents[0]:
            self.targets = {agent: self.rng.integers(4, size=self.count) for agent in self.agents}
        return self.targets[agent]

    def reward(self, agent, actions):
        return float(sum(actions[agent][dial] - dial == self.targets[agent][dial] for dial in range(self.count)))

    def dies(self, agent, actions):
        return True


class ManyDials(Dials):
    possible_agents = ["a"]
    count = 9


class Secret(Toy):
    """One step. Only `state()` tells the action that earns 1."""

    state_space = spaces.Discrete(2)

    def arrivals(self):
        self.secret = self.rng.integers(2) if self.clock == 0 else self.secret
        return super().arrivals()

    def state(self):
        return self.secret

    def reward(self, agent, actions):
        return float(actions[agent] == self.secret)

    def dies(self, agent, actions):
        return True


class Archery(Toy):
    """One step. The aim in [0, 10] should be the distance seen, and the unmasked arrow the lowest there is."""

    sees = spaces.Box(0, 1000, (1,), np.float32)
    does = spaces.Dict(aim=spaces.Box(0, 10, (1,), np.float32), arrow=spaces.Discrete(3))

    def observe(self, agent):
        self.distance = self.rng.uniform(2, 8) if self.clock == 0 and agent == "a" else self.distance
        return np.array([100 * self.distance], np.float32)

    def info(self, agent):
        return {"action_mask": {"aim": None, "arrow": np.array([0, 1, 1], np.int8)}}

    def reward(self, agent, actions):
        assert actions[agent]["arrow"] != 0
        return float(-abs(actions[agent]["aim"][0] - self.distance) - (actions[agent]["arrow"] - 1))

    def dies(self, agent, actions):
        return True


class Reused(Toy):
    """Hands out one array that it changes in place."""

    def __init__(self):
        super().__init__()
        self.array = np.zeros(2, np.float32)

    def observe(self, agent):
        self.array[:] = self.clock
        return self.array


class GlobalDice(Toy):
    def observe(self, agent):
        return np.random.random(2).astype(np.float32)  # noqa: NPY002


class FreshDice(Toy):
    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        return super().reset()

    def observe(self, agent):
        return self.rng.random(2, np.float32)


class Frozen(Toy):
    def observe(self, agent):
        return np.zeros(2, np.float32)


class OutOfBounds(Toy):
    def observe(self, agent):
        return np.full(2, -self.clock, np.float32)


class NotANumber(Toy):
    def observe(self, agent):
        return np.array([self.clock, np.nan], np.float32)


class Misshapen(Toy):
    def observe(self, agent):
        return np.zeros(1, np.float32)


class Fragile(Toy):
    """Breaks on its 500th step, which is after the probe."""

    def __init__(self, how="raise"):
        super().__init__()
        self.how, self.steps = how, 0

    def reward(self, agent, actions):
        self.steps += agent == "a"
        if self.steps < 500 or self.how == "blind":
            return 0.0
        if self.how == "exit":
            os._exit(7)
        if self.how == "quit":
            sys.exit()
        if self.how == "hang":
            Path("hanging").touch()
            ThreadPoolExecutor().submit(threading.Event().wait).result()
        return float("nan") if self.how == "nan" else 1 / 0

    def observe(self, agent):
        return super().observe(agent) + (np.nan if self.steps >= 500 and self.how == "blind" else 0)


class Relay(AECEnv):
    """`a` acts twice, then `b` once, and `idle` never. Move t pays the mover t and each of the others 10 t."""

    metadata = {"name": "relay"}
    possible_agents = ["a", "b", "idle"]

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.full(1, self.clock, np.float32)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.clock = self.possible_agents[:], "a", 0
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.clock += 1
        self._cumulative_rewards[mover] = 0
        self.rewards = {agent: self.clock * (1 if agent == mover else 10) for agent in self.agents}
        self._accumulate_rewards()
        self.agent_selection = "b" if self.clock == 2 else "a"
        self.terminations = dict.fromkeys(self.agents, self.clock == 3)


class Payoffs(Toy):
    """One step, which pays what `table(rng, actions)` gives for the agents in order."""

    def __init__(self, table, agents=("a", "b")):
        super().__init__()
        self.table, self.possible_agents = table, list(agents)

    def reward(self, agent, actions):
        if agent == self.agents[0]:
            self.paid = dict(zip(self.agents, self.table(self.rng, [actions[own] for own in self.agents]), strict=True))
        return float(self.paid[agent])

    def dies(self, agent, actions):
        return True


class Lottery(Payoffs):
    """One player wins by lot. Each of the first `favoured` seats has twice the chance of another."""

    def __init__(self, players=3, favoured=0):
        odds = np.array([1.0 + (seat < favoured) for seat in range(players)])
        super().__init__(lambda rng, _: rng.multinomial(1, odds / odds.sum()), [f"p{seat}" for seat in range(players)])


class Commons(Payoffs):
    """A prisoner's dilemma: action 1 costs an agent `cost`, and gives the other 3."""

    def __init__(self, cost=1.0):
        super().__init__(lambda _, gives: [3 * gives[1] - cost * gives[0], 3 * gives[0] - cost * gives[1]])


class Nameless(Duel):
    """A duel with no `possible_agents`."""

    @property
    def possible_agents(self):
        raise AttributeError

    def arrivals(self):
        return [] if self.clock else ["east", "west"]


class Corridor(Toy):
    """Three cells that look alike, with the moves swapped in the second. A step costs 1, and no fixed move gets out."""

    possible_agents, length = ["a"], 100

    def observe(self, agent):
        self.cell = self.cell if self.clock else 0
        return np.zeros(2, np.float32)

    def reward(self, agent, actions):
        self.cell = max(self.cell + (1 if actions[agent] != (self.cell == 1) else -1), 0)
        return -1.0

    def dies(self, agent, actions):
        return self.cell == 3


class Patience(Toy):
    """Pays 1, but only at the end of 1,200 steps."""

    possible_agents, length = ["a"], 1200

    def reward(self, agent, actions):
        return float(self.clock == self.length)
