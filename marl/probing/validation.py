"""Validates what an env returns, once, in random play, so that training need not look."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from itertools import count
from math import isclose, isfinite
from typing import Any

from marl.env.conventions import ALL, as_reward, by_agent, space_of, takes_seed
from marl.env.games import ACTING, TRUNCATED, AgentStep, ParallelGame, TurnGame
from marl.env.spec import random_play
from marl.errors import UnfitEnvError, brief
from marl.probing.observations import compare
from marl.probing.pace import paced
from marl.spaces.seat_spaces import MASK_KEY, find_mask

_STEPS = 400
_UNREAD_MASKS = ("action_masks", "avail_actions", "available_actions", "legal_actions", "legal_moves", "valid_actions")


def validate(env_id: str, game: ParallelGame | TurnGame, minutes: float) -> list[str]:
    """Play at random. Raises UnfitEnvError at the first fault, and returns remarks on what does no harm."""
    env, notes = game.env, dict[str, str]()
    if not takes_seed(env) and not callable(getattr(env, "seed", None)):
        notes["seed"] = "reset() takes no seed. For runs that repeat, write reset(self, seed=None, options=None)."
    ledger = _Ledger(env) if isinstance(game, TurnGame) else None
    game.env = env if ledger else _WatchedEnv(env, notes)
    method, agents = "reset", list(getattr(env, "possible_agents", None) or ())
    spaces: dict[int, Any] = {}
    try:
        for steps in paced(random_play(env_id, game, game.roster.spaces, count(1)), _STEPS, env_id, minutes):
            by_name = {game.roster.agent_in(step.seat): step for step in steps}
            is_over = all(step.status != ACTING for step in steps)
            if method == "reset":
                _check_agents(env, agents, has_steps=bool(steps))
            for agent, step in by_name.items():
                if step.seat not in spaces or game.roster.spawns:
                    spaces[step.seat] = space_of(env, "observation", agent)
                source = f"observe(), after {method}()," if ledger else f"{method}()"
                _check_step(step, agent, source, game, spaces[step.seat], notes)
            if ledger:
                ledger.follow(by_name, is_new=method == "reset")
            method = "reset" if is_over else "step"
    finally:
        game.env = env
    if ledger:
        ledger.close()
    return list(notes.values())


def _check_agents(env: Any, possible: list[Hashable], has_steps: bool) -> None:
    mend = "In reset(), write self.agents = self.possible_agents[:], which makes a copy."
    if len(getattr(env, "possible_agents", None) or ()) < len(possible):
        raise UnfitEnvError(f"possible_agents has shrunk from {brief(possible)} after an episode. {mend}")
    if possible and not has_steps:
        raise UnfitEnvError(f"reset() left self.agents empty. {mend}")


def _check_step(
    step: AgentStep, agent: Hashable, source: str, game: ParallelGame | TurnGame, space: Any, notes: dict[str, str]
) -> None:
    if not isfinite(step.reward):
        raise UnfitEnvError(f"step() gave a reward that is NaN or infinite, to '{agent}'.")
    if not (step.info is None or isinstance(step.info, Mapping)):
        raise UnfitEnvError(f"the info of '{agent}' is {brief(step.info)}. Give a dict, which may be empty.")
    if step.observation is None and step.status != ACTING:
        if step.status == TRUNCATED:
            notes["final"] = f"'{agent}' gets no observation when it is truncated, so its last value is a guess."
        return
    fault, remark = compare(step.observation, game.roster.spaces[step.seat], space)
    if fault:
        raise UnfitEnvError(f"{source} gave {brief(step.observation)} for '{agent}', which {fault}.")
    if remark:
        notes.setdefault("bounds", f"the observation of '{agent}' {remark}. It is used as it comes.")
    if find_mask(step.observation, step.info) is None:
        holders = [holder for holder in (step.observation, step.info) if isinstance(holder, Mapping)]
        for key in (key for key in _UNREAD_MASKS for holder in holders if key in holder):
            notes["mask"] = f"'{key}' does not mask the actions of '{agent}'. For that, name it '{MASK_KEY}'."


class _WatchedEnv:
    """A parallel env whose `step` is checked for what `ParallelGame` would pass over."""

    def __init__(self, env: Any, notes: dict[str, str]) -> None:
        self._env, self._notes = env, notes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, actions: dict[Any, Any]) -> Any:
        movers = list(actions)
        idle = [agent for agent in getattr(self._env, "agents", ()) if agent not in actions]
        try:
            result = self._env.step(actions)
        except KeyError as error:
            if error.args and error.args[0] in idle:
                raise UnfitEnvError(
                    f"step() wants an action for '{error.args[0]}', which has finished. "
                    "Remove finished agents from self.agents."
                ) from error
            raise
        observations, rewards, terminations, truncations, _ = by_agent(result, movers)
        known = {*movers, *observations, *(getattr(self._env, "possible_agents", None) or ())}
        for name, values in {"rewards": rewards, "terminations": terminations, "truncations": truncations}.items():
            strangers = [key for key in values if key not in known and (values[key] if name == "rewards" else True)]
            if strangers and not any(values.get(agent) if name == "rewards" else agent in values for agent in movers):
                raise UnfitEnvError(
                    f"step() gave {name} for {strangers[0]!r}, which is none of the agents {brief(movers)}. "
                    "Use the agents' names as keys."
                )
        self._remark(result, movers, rewards, terminations, truncations)
        return result

    def _remark(self, result: Any, movers: list[Hashable], *outcome: dict[Any, Any]) -> None:
        rewards, terminations, truncations = outcome
        present, notes = getattr(self._env, "agents", ()), self._notes
        if len(result) == 4:
            notes["done"] = (
                "step() returns one `done`, so a time limit is learned as a true ending. "
                "To tell the two apart, return terminations and truncations."
            )
        if len(movers) > 1 and not isinstance(result[1], Mapping):
            notes["shared"] = "step() returns one reward, which every agent gets."
        for agent in movers:
            is_told_by_all = any(isinstance(flags, Mapping) and ALL in flags for flags in result[2:4])
            is_finished = terminations.get(agent) or truncations.get(agent)
            if is_finished and agent in present and isinstance(present, list) and not is_told_by_all:
                notes.setdefault(
                    "kept",
                    f"'{agent}' stays in self.agents after it has finished. marl goes by the flags, "
                    "but other trainers need finished agents removed from self.agents.",
                )
        for agent in rewards.keys() - {*movers, *present, ALL}:
            if agent in getattr(self._env, "possible_agents", ()) and as_reward(rewards[agent], agent):
                notes.setdefault("late", f"'{agent}' gets rewards while it is not playing. They are not learned from.")


class _Ledger:
    """Compares the rewards that `last()` gives in an AEC env with those that `step()` put in `env.rewards`."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, Hashable] = {}

    def follow(self, steps: dict[Hashable, AgentStep], is_new: bool) -> None:
        """Take in one env step, or the reset if the episode `is_new`."""
        rewards = {agent: as_reward(own, agent) for agent, own in getattr(self._env, "rewards", {}).items()}
        if is_new:
            self._due: dict[Hashable, float] = defaultdict(float)
            self._told: dict[Hashable, float] = {}
            self._before = rewards
            return
        for agent, reward in rewards.items():
            self._due[agent] += reward
        for agent, step in steps.items():
            due, told, last = self._due.pop(agent, 0.0), self._told.get(agent, 0.0), rewards.get(agent, 0.0)
            is_right = _is_near(step.reward, due)
            is_last_new = step.status != ACTING and last != self._before.get(agent, 0.0)
            if not is_right and is_last_new and _is_near(step.reward, due - last) and not _is_near(step.reward, last):
                raise self._lost(agent)
            events = {"due": due, "paid": step.reward}
            events["carried" if not is_right and _is_near(step.reward, told + due) else "cleared"] = told
            for event in filter(events.get, events):
                self._counts[event] += 1
                self._examples.setdefault(event, agent)
            self._told[agent] = step.reward
        self._before = rewards

    def close(self) -> None:
        """Raise for the faults that only show over all of the play."""
        counts = self._counts
        if counts["due"] and not counts["paid"]:
            raise self._lost(self._examples["due"])
        if counts["due"] and counts["carried"] > 4 * counts["cleared"]:
            raise UnfitEnvError(
                f"last() gives '{self._examples['carried']}' its total so far, so each reward would count again on "
                "every turn. At the start of step(), set self._cumulative_rewards[self.agent_selection] = 0."
            )

    def _lost(self, agent: Hashable) -> UnfitEnvError:
        return UnfitEnvError(
            f"step() put a reward for '{agent}' in env.rewards, but it never reaches last(), so it would be lost. "
            "Call self._accumulate_rewards() at the end of step(), also where step() returns early."
        )


def _is_near(first: float, second: float) -> bool:
    return isclose(first, second, rel_tol=1e-4, abs_tol=1e-9)
