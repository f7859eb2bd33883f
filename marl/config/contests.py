"""What is picked and checked for search and for regularized self-play, which suit two kinds of contest."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from marl.config.draft import Draft
from marl.config.layers import Layer, sets_any
from marl.config.machine import Machine, slow_step_seconds
from marl.config.settings import Config, RunSettings
from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.learners.alphazero import AlphaZero
from marl.learners.mmd import MMD
from marl.learners.registry import load_algorithm
from marl.matches.players import find_player
from marl.policies.mapping import Mapping
from marl.policies.player_spec import MCTS, RANDOM, PlayerSpec
from marl.probing.probe import Probe
from marl.search.proof import require_searchable, search_obstacle
from marl.search.symmetries import find_symmetry

_FEWEST_MINUTES, _FEWEST_STEPS = 1, 100_000
_LONGEST_MIXED_GAME, _LONGEST_SEARCHED_GAME = 20, 100  # In env steps of random play.
_SEARCHED_STEPS_PER_MINUTE = 20_000  # A rough rate, and not measured, so that a command always gives the same settings.
_PLAYOUT_STEPS = 15_000  # What `mcts` may spend on a game of the progress display.
_BOARD_FILTERS = [(64, 3, 1), (32, 3, 1), (32, 3, 1)]


def contest_algorithm(stack: list[Layer], game: GameSpec, probe: Probe, run: RunSettings) -> str | None:
    """`alphazero` or `mmd`, where one suits the game and the budget, and no setting was meant for another learner."""
    sections = ("learner", "network", "pipeline", "mapping", "selfplay", "policies")
    is_brief = 0 < run.minutes < _FEWEST_MINUTES or 0 < run.steps < _FEWEST_STEPS
    if is_brief or not game.is_contest or sets_any(stack, *sections):
        return None
    spaces = set(game.agent_spaces.values())
    is_plain = all(len(own.actions.dimensions) == 1 and own.actions.count for own in spaces)
    if game.has_pictures or slow_step_seconds(game, 1) or not is_plain:
        return None
    if game.description.information == "hidden" or not game.is_board_game:
        return "mmd" if probe.episode_steps <= _LONGEST_MIXED_GAME and len(set(game.sides)) == len(game.sides) else None
    # A step with search takes 20 times as long, which a budget in steps would not expect.
    is_suited = len(spaces) == 1 and not run.steps and probe.episode_steps <= _LONGEST_SEARCHED_GAME
    return "alphazero" if is_suited and not search_obstacle(game) else None


def pick_for_contest(draft: Draft, game: GameSpec, probe: Probe, run: RunSettings, machine: Machine) -> None:
    """Pick what search and regularized self-play need outside their own settings. Both play only their latest self."""
    algorithm = load_algorithm(draft["learner.algo"])
    if issubclass(algorithm, AlphaZero):
        require_searchable(game, draft["learner.algo"])
        draft.pick(_for_search(draft, game, probe, run, machine))
    elif issubclass(algorithm, MMD) and game.is_contest and not slow_step_seconds(game, 1):
        budget = {} if run.steps or run.minutes else {"steps": 0, "minutes": 5}
        draft.pick({"env": {"copies": int(np.clip((run.steps or np.inf) / 1000, 4, 128))}} | budget)
    else:
        return
    if game.is_contest and not draft["selfplay.opponent"]:
        draft.pick({"selfplay": {"schedule": "latest"}})


def _for_search(draft: Draft, game: GameSpec, probe: Probe, run: RunSettings, machine: Machine) -> dict[str, Any]:
    """Searching is most of the work, so every core gets a rollout worker."""
    boards = [leaf.grid for own in game.agent_spaces.values() for leaf in own.leaves if leaf.kind == "board"]
    is_tiny = probe.episode_steps <= 10
    budget = {} if run.steps or run.minutes else {"steps": 15_000 * is_tiny, "minutes": 0 if is_tiny else 10}
    run = run.model_copy(update=budget)
    steps = int(min(run.steps or np.inf, run.minutes * _SEARCHED_STEPS_PER_MINUTE or np.inf))
    workers = run.workers if draft.is_given("workers") else machine.cores * (machine.cores > 1 and steps > 5000)
    learner = {
        "replay_steps": int(np.clip(steps // 5, 2000, 100_000)),
        "learning_starts": min(steps // 20, 1000),
        "update_every": int(np.clip(steps // 1000, 8, 32)),
        "symmetry": find_symmetry(game),
    }
    picks: dict[str, Any] = budget | {"workers": workers, "workers_act": workers > 0, "fragment_steps": 4}
    picks |= {"threads": max(machine.cores // 4, 1), "env": {"copies": int(np.clip(steps // 200, 4, 64))}}
    if any(5 <= min(grid[:2]) <= 24 for grid in boards):
        picks["network"] = {"filters": _BOARD_FILTERS, "layers": [128]}
    playouts = [count for count in (100, 20) if count * probe.episode_steps**2 <= _PLAYOUT_STEPS]
    if playouts and game.is_contest and not draft["selfplay.opponent"]:
        picks["evaluation"] = {"opponents": [RANDOM, f"{MCTS}:{playouts[0]}"]}
    return picks | {"learner": learner}


def searchers(config: Config, players: Iterable[PlayerSpec]) -> list[str]:
    """The names of those who search, among the run's learners and `players`."""
    own = [learner.algo for learner in config.learners if issubclass(load_algorithm(learner.algo), AlphaZero)]
    return own + [player.name for player in players if player.simulations]


def check_search(config: Config, game: GameSpec, mapping: Mapping, fixed: dict[str, PlayerSpec]) -> None:
    """Refuse a run in which someone would search, and cannot."""
    if names := searchers(config, [*fixed.values(), *map(find_player, config.evaluation.opponents)]):
        require_searchable(game, names[0])
    for name in mapping.policies:
        algo, network = config.of_policy(name).learner.algo, config.of_policy(name).network
        if not issubclass(load_algorithm(algo), AlphaZero):
            continue
        if any((agent, name) not in mapping.pairs for agent in game.agents):
            raise MarlError(
                f"{algo} asks its own network about every agent's moves, so each policy must play all agents. That "
                "takes equal spaces, and a shared policy or mapping.rotate. For a fixed rival, use selfplay.opponent."
            )
        if config.pipeline.frame_stack > 1 or network.memory:
            raise MarlError(f"{algo} sees one position at a time, so it can have no frame stack and no memory.")
