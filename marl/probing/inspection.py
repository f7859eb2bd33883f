"""Builds an env once, to learn its agents, its traits and what kind of game it is."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count
from time import perf_counter
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.atari.family import Atari
from marl.env.catalog import find_env, make_env
from marl.env.conventions import resetter
from marl.env.description import Description, GameSettings, Information, sides_by, spell_groups, with_groups
from marl.env.family import Family
from marl.env.games import ACTING, ParallelGame, TurnGame, game_of
from marl.env.generators import GlobalGenerators
from marl.env.roster import SPARE_SEATS, family_of
from marl.env.settings import EnvSettings
from marl.env.spec import GameSpec, random_play
from marl.errors import UserCodeError, fold, playing
from marl.pipeline.settings import PipelineSettings
from marl.probing import inference, library
from marl.probing.information import probe_information
from marl.probing.pace import paced
from marl.probing.validation import validate
from marl.spaces.seat_spaces import AgentSpaces
from marl.store import code

_STEPS_TIMED, _STEPS_TO_FIND_SEATS = 10, 1000
_USUAL_STEPS, _MOST_STEPS, _MOST_SECONDS = 400, 6000, 5.0


def inspect_env(
    settings: EnvSettings, wrappers: list[dict[str, Any]], given: GameSettings | None = None, minutes: float = 0.0
) -> GameSpec:
    """The env's spec. Of its description, what is not `given` is looked up, or else inferred from random play.

    `minutes` is the run's budget, if it has one. An env that returns what cannot be learned from is refused.
    """
    settings = settings.model_copy(update={"id": find_env(settings.id)})
    env, is_code = make_env(settings, wrappers), code.is_reference(settings.id)
    with playing(settings.id), GlobalGenerators(1) as generators:
        layers = [fold(type(layer).__name__) for layer in _layers(env)] + [own["name"] for own in wrappers]
        is_stock = settings.fast_path and settings.id.startswith("atari/") and not wrappers
        atari = Atari.of(env, is_stock, has_sticky_wrapper=any("sticky" in name for name in layers))
        needs_validation = not atari and bool(is_code or wrappers or not library.is_library(env))
        if needs_validation:
            resetter(env)(1)  # Some envs have their agents or spaces only after a reset.
        with closing(game := game_of(env, PipelineSettings(), seats=None)):
            notes = validate(settings.id, game, minutes) if needs_validation else []
            step_seconds = 0.0 if atari else _time_a_step(settings.id, game, minutes)
            agents = _find_agents(settings, game, minutes)
    family, turn_based = atari or Family(), isinstance(game, TurnGame)
    known = family.description or library.known_description(env, agents)
    spec = GameSpec(
        env=settings,
        wrappers=wrappers,
        agent_spaces=agents,
        turn_based=turn_based,
        family=family,
        is_board_game=turn_based and not (getattr(env, "metadata", None) or {}).get("is_parallelizable"),
        frame_skippers=_count_frame_skippers(env),
        needs_seeds=bool(wrappers or is_code or library.forgets_its_seed(env)) and not atari,
        description=known or Description("cooperative", list(range(len(agents))), has_rivals=False),
        step_seconds=step_seconds,
        draws_globally=generators.were_used,
        is_openspiel=library.is_openspiel(env),
        truncates_for_good=library.truncates_for_good(env),
        notes=notes,
        minutes=minutes,
    )
    given = given or GameSettings()
    description = _described(spec, given, is_known=bool(known))
    if spec.is_board_game and len(agents) > 1:
        information, basis = _information(spec, given.information, library.known_information(env))
        description = replace(description, information=information, information_basis=basis)
    return replace(spec, description=description)


def _information(game: GameSpec, given: Information, known: Information) -> tuple[Information, str]:
    """What the players can see, and how that is known. No setting opens a library env's hidden cards to search."""
    if known == "hidden" or (known == "perfect" and given != "hidden"):
        return known, "a known env"
    return probe_information(game) if given == "unsure" else (given, "by game.information")


def _described(game: GameSpec, given: GameSettings, is_known: bool) -> Description:
    agents, found = game.agents, game.description
    groups = spell_groups({f"game.sides[{number}]": side for number, side in enumerate(given.sides)}, agents)
    sides = with_groups(agents, agents, groups.values()) if groups else None
    if not (is_known or len(agents) == 1 or (sides and given.kind != "unsure")):
        found = _inferred(game, sides)
    elif not is_known and len(agents) > 1:
        found = Description("unsure", found.sides, has_rivals=False)
    if given.kind not in ("unsure", found.kind):
        found = Description(given.kind, found.sides, has_rivals=given.kind != "cooperative")
    return replace(found, sides=sides or found.sides)


def _inferred(game: GameSpec, sides: list[int] | None) -> Description:
    """The description that random play suggests. A given side, or a spawned agent's seats, count as one agent."""
    agents = game.agent_spaces
    has_spares = all("#" in name for name in agents)
    units = sides or [agent % (len(agents) // SPARE_SEATS) if has_spares else agent for agent in range(len(agents))]
    firsts = {name: spaces for agent, (name, spaces) in enumerate(agents.items()) if agent in units}
    members = np.equal.outer(units, np.unique(units))
    samples, are_episodes = _sample_rewards(game)
    roles, families = library.roles(firsts), sides_by(map(family_of, firsts))
    has_armies = all(families.count(side) > 1 for side in families)
    candidates = [] if sides else [families] * has_armies + [roles]
    weights = members / members.sum(axis=0) if sides else members
    found = inference.infer(samples @ weights, candidates, list(range(len(firsts))) if sides else roles, are_episodes)
    if found.kind == "unsure" and not samples.any():  # Agents who take turns are seldom on one team.
        is_armies = has_armies and not sides and len(set(families)) > 1
        found = replace(found, sides=families if is_armies else found.sides, has_rivals=is_armies or game.is_board_game)
    return replace(found, sides=sides_by(found.sides[place] for place in members.argmax(axis=1)))


def _sample_rewards(game: GameSpec) -> tuple[Array, bool]:
    """Rewards [samples, agents] of random play, and whether each sample is an episode and not a step.

    Play goes on past the usual steps only while there are too few of either.
    """
    episodes: list[Array] = []
    steps: list[Array] = []
    returns, deadline = np.zeros(len(game.agents)), perf_counter() + _MOST_SECONDS
    with (
        suppress(UserCodeError),  # Training meets the error too, and saves what it has by then.
        playing(game.env.id),
        GlobalGenerators(1),
        closing(game.new_game(PipelineSettings())) as copy,
    ):
        for step, seen in enumerate(paced(game.random_play(copy), _MOST_STEPS, game.env.id, game.minutes), start=1):
            rewards = np.zeros(len(returns))
            for own in seen:
                rewards[own.seat] += own.reward
            returns += rewards
            steps += [rewards] if rewards.any() and not game.turn_based else []
            if not any(own.status == ACTING for own in seen):
                episodes.append(returns)
                returns = np.zeros(len(returns))
            has_enough = len(episodes) >= inference.ENOUGH_SAMPLES or len(steps) >= _USUAL_STEPS // 2
            if (step >= _USUAL_STEPS and has_enough) or perf_counter() > deadline:
                break
    are_episodes = len(episodes) >= min(inference.ENOUGH_SAMPLES, len(steps))
    samples = (episodes or [returns]) if are_episodes else steps
    return np.nan_to_num(samples, posinf=0, neginf=0), are_episodes


def _time_a_step(env_id: str, game: ParallelGame | TurnGame, minutes: float) -> float:
    steps = paced(random_play(env_id, game, game.roster.spaces, count(1)), _STEPS_TIMED + 1, env_id, minutes)
    return float(np.median(np.diff([perf_counter() for _ in steps])))


def _find_agents(settings: EnvSettings, game: ParallelGame | TurnGame, minutes: float) -> dict[str, AgentSpaces]:
    """The env's `possible_agents`; or the agents of every episode; or else seats for agents that spawn."""
    roster = game.roster
    if not roster.spawns:
        return dict(zip(roster.names, roster.spaces, strict=True))
    openers: set[frozenset[str]] = set()
    is_over = True
    steps = random_play(settings.id, game, roster.spaces, count(1))
    for seen in paced(steps, _STEPS_TO_FIND_SEATS, settings.id, minutes):
        if is_over:
            openers.add(frozenset(map(str, getattr(game.env, "agents", roster.arrivals))))
        is_over = not any(own.status == ACTING for own in seen)
    if not settings.spawns and openers == {frozenset(roster.arrivals)}:
        return roster.arrivals
    kinds = [(family_of(name), spaces) for name, spaces in zip(roster.names, roster.spaces, strict=True)]
    seats: dict[str, AgentSpaces] = {}
    for family, spaces in kinds * SPARE_SEATS:
        seats[f"{family}#{sum(family_of(name) == family for name in seats)}"] = spaces
    return seats


def _layers(env: Any) -> Iterator[Any]:
    while env is not None:
        yield env
        inner = [getattr(env, "__dict__", {}).get(name) for name in ("env", "aec_env")]
        env = next((own for own in inner if own is not None and own is not env), None)


def _count_frame_skippers(env: Any) -> int:
    skippers = int(getattr(env.unwrapped, "_frameskip", 1) != 1)
    for layer in _layers(env):
        name = fold(type(layer).__name__)
        skippers += (
            "frameskip" in name or "maxandskip" in name or (name == "ataripreprocessing" and layer.frame_skip > 1)
        )
    return skippers
