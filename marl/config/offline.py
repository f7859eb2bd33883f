"""What a run that learns from a recording takes from it: its game, its defaults, and the room that it needs."""

import heapq
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from marl.assignments import merged
from marl.config.draft import Draft, SettingsTable
from marl.config.settings import Config, DataSettings, RunSettings
from marl.env.description import Description
from marl.env.family import Family
from marl.env.settings import EnvSettings
from marl.env.spec import GameSpec
from marl.errors import MarlError, choose
from marl.learners.registry import load_algorithm
from marl.policies.mapping import Mapping
from marl.probing.probe import Probe
from marl.recordings.files import Recording
from marl.recordings.trajectory import Trajectory

_EPISODES_PROBED, _MOST_COPIES = 200, 32
_PASSES, _USUAL_BATCH, _FEWEST_UPDATES, _MOST_UPDATES = 20, 128, 2000, 100_000


def under_recording(preset: SettingsTable, recording: Recording) -> SettingsTable:
    """A preset without what it says about learning by play, and with the env and the frame skip of the recording."""
    source = recording.source
    kept = {key: preset[key] for key in preset.keys() & {"env", "game", "pipeline", "network", "evaluation"}}
    env = source.env.model_dump(include={"id", "kwargs", "spawns", "split_tuples"})
    kept["env"] = env if source.env.id else {"id": ""} | kept.get("env", {})
    kept["env"].pop("copies", None)
    pipeline = source.model_dump(include={"wrappers", "frame_skip"})
    has_previous = any(own.table["has_previous"].any() for own in recording.trajectories[:_EPISODES_PROBED])
    return merged(kept, {"pipeline": pipeline | ({} if has_previous else {"max_pool": False})})


def recorded_game(recording: Recording, env: EnvSettings) -> GameSpec:
    """The spec of an env that is known only by a recording."""
    source, agents = recording.source, recording.agents
    description = Description("unsure", list(range(len(agents))), has_rivals=False, basis="the env is not named")
    return GameSpec(env, source.wrappers, agents, source.turn_based, Family(), source.turn_based, 0, False, description)


def probe_recording(recording: Recording, game: GameSpec) -> Probe:
    """What the first episodes show, in place of random play."""
    _check_agents(recording, game)
    episodes = min(recording.episodes, _EPISODES_PROBED)
    first = [own for own in recording.trajectories if own.episode < episodes]
    returns, lengths, agents = np.zeros((episodes, len(game.agent_spaces))), np.ones(episodes), [*game.agent_spaces]
    for own in first:
        returns[own.episode, agents.index(own.agent)] += own.table["reward"].sum()
        lengths[own.episode] = max(lengths[own.episode], own.table["step"][-1])
    table = np.concatenate([own.table for own in first])
    turns, rewards = max(len(table) - len(first), 1), table["reward"][table["reward"] != 0]
    return Probe(returns, rewards, lengths.mean(), turns, turns / lengths.sum(), bool(table["has_mask"].any()))


def pick_offline(draft: Draft, recording: Recording, data: DataSettings, run: RunSettings) -> RunSettings:
    """Pick the settings under which a step is one update. Returns `run` with a budget, by default of some passes."""
    chosen, turns = chosen_trajectories(recording, data), Counter[str]()
    for own in chosen:
        turns[own.agent] += len(own)
    draft.spell_out("data", {"episodes": data.episodes or recording.episodes})
    if not (run.steps or run.minutes):
        updates = np.clip(_PASSES * turns.total() // _USUAL_BATCH, _FEWEST_UPDATES, _MOST_UPDATES)
        draft.pick(budget := {"steps": int(round(updates, -3))})
        run = run.model_copy(update=budget)
    # Each copy is then at least twice as long as any trajectory, so that they fill about evenly.
    copies = int(np.clip(max(turns.values()) // (2 * max(map(len, chosen))), 1, _MOST_COPIES))
    draft.pick({"env": {"copies": copies}, "selfplay": {"schedule": "none"}})
    draft.pick({} if draft["env.id"] else {"evaluation": {"games": 0}})
    learner: dict[str, Any] = {
        **dict.fromkeys(("learning_starts", "epsilon_start", "epsilon_end", "epsilon_high"), 0),
        "update_every": 1,
        "target_every": 100,
        "n_step": 1,  # Later rewards are those of the recorded player's choices, and not of the policy's.
        "prioritized": False,
    }
    known = load_algorithm(draft["learner.algo"]).Settings.model_fields
    draft.pick({"learner": {key: learner[key] for key in learner if key in known}})
    return run


def chosen_trajectories(recording: Recording, data: DataSettings) -> list[Trajectory]:
    """The trajectories that `data` selects. A player can be named by the end of its path."""
    if data.episodes > recording.episodes:
        raise MarlError(f"data.episodes is {data.episodes:,}, and {recording.path} has {recording.episodes:,}.")
    known, players = dict.fromkeys(own.player for own in recording.trajectories), set()
    for name in data.players:
        ending = [player for player in known if player.endswith(f"/{name.rstrip('/')}")]
        players |= {*ending} or {choose("player in data.players", name, known)}
    chosen = [
        own
        for own in recording.trajectories
        if own.episode < (data.episodes or recording.episodes) and own.player in (players or known) and len(own) > 1
    ]
    if not chosen:
        raise MarlError(f"{recording.path} has no turns of {', '.join(data.players) or 'anyone'} in these episodes.")
    return chosen


def seated_trajectories(config: Config) -> dict[tuple[int, str], list[Trajectory]]:
    """The trajectories that the buffer holds, by env copy and agent. Each goes to the emptiest seat of its agent."""
    recording, seats = Recording(config.data.path), defaultdict(list)
    heaps = {agent: [(0, copy) for copy in range(config.env.copies)] for agent in recording.agents}
    for own in chosen_trajectories(recording, config.data):
        turns, copy = heaps[own.agent][0]
        heapq.heapreplace(heaps[own.agent], (turns + len(own), copy))
        seats[copy, own.agent].append(own)
    return seats


def check_offline(config: Config, game: GameSpec, mapping: Mapping) -> None:
    """Refuse a recording that does not fit the settings, and an algorithm that needs one and has none."""
    for name in (own.algo for own in config.learners):
        algorithm = load_algorithm(name)
        if algorithm.online_algo and not config.data.path:
            raise MarlError(f"{name} learns from recorded play. Give --data, or use --algo {algorithm.online_algo}.")
        if config.data.path and not algorithm.uses_replay:
            raise MarlError(f"{name} learns only from its own play. With --data, use --algo bc or cql.")
    if not config.data.path:
        return
    needs_play = {
        "mapping.teams": game.team_spaces,
        "--selfplay": config.selfplay.schedule != "none" or config.selfplay.opponent,
        "a curriculum": config.curriculum,
        "a goal on training episodes": config.stop_at and not config.stop_at.lstrip().startswith("eval/"),
        "pipeline.life_ends_return": config.pipeline.life_ends_return,
    }
    for name in (name for name, is_set in needs_play.items() if is_set):
        raise MarlError(f"{name} cannot be used with --data. Learn without it, and go on from there with --init.")
    if config.evaluation.games and not config.env.id:
        raise MarlError("evaluation needs an env, and the recording names none. Give it as the target.")
    _check_agents(recording := Recording(config.data.path), game)
    for key in ("frame_skip", "wrappers"):
        if (own := getattr(recording.source, key)) != getattr(config.pipeline, key):
            raise MarlError(f"{recording.path} was recorded with pipeline.{key} = {own}, so the run needs that too.")
    missing = set(mapping.policies)
    for trajectory in chosen_trajectories(recording, config.data):
        missing.discard(mapping.names(trajectory.episode)[game.agents.index(trajectory.agent)])
        if not missing:
            return
    raise MarlError(
        f"{recording.path} has no turns for the policy '{min(missing)}'. Give its agents to a player in mapping.fixed."
    )


def _check_agents(recording: Recording, game: GameSpec) -> None:
    for agent, spaces in recording.agents.items():
        if (own := game.agent_spaces.get(agent)) != spaces:
            raise MarlError(
                f"{recording.path} is not a recording of {game.env.describe()}: its agent '{agent}' has "
                f"{spaces.describe()}, and the env {f'gives it {own.describe()}' if own else 'has no such agent'}."
            )
