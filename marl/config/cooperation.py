"""What is picked for games without rivals, by how their rewards come."""

from math import prod
from typing import Any

from marl.config.draft import Draft
from marl.config.layers import Layer, sets_any
from marl.env.spec import GameSpec
from marl.probing.probe import Probe

_TINY_EPISODE, _LONG_EPISODE = 20, 100  # In env steps.
_RARE = 0.02  # The share of random play's turns that bring a reward.
_LEARNER = {"learning_rate": 1.5e-3, "trace_decay": 0.8, "batch_size": 256, "entropy_bonus": 0.01}
# A random move misleads the teammate who reads it, and can end the game before its later positions are seen.
_CAREFUL_EXPLORATION = {"epsilon_end": 0.005, "epsilon_high": 0.1, "epsilon_steps": 30_000}
_LAYERS, _FRAME_STACK = [128, 128], 4


def cooperative_algorithm(stack: list[Layer], game: GameSpec, probe: Probe) -> str | None:
    """`vdn`, `ppo` or `mappo`, where one suits the game and no setting was meant for another learner."""
    if sets_any(stack, "learner", "mapping", "selfplay", "policies"):
        return None
    # A replay is full of teammates who do not help yet, so Q-learners conclude that trying is no use.
    if _has_rare_rewards(game, probe):
        has_one_reward = game.description.kind == "cooperative" and not game.description.has_own_rewards
        return "mappo" if has_one_reward else "ppo"
    if _allies_act_at_once(game, probe) and probe.episode_steps > _LONG_EPISODE:
        return "ppo"
    if _allies_take_turns(game) and not (game.has_pictures or sets_any(stack, "pipeline", "network")):
        return "vdn"  # As one team, each move is valued by the very next turn, whoever has it.
    return None


def pick_for_cooperation(draft: Draft, game: GameSpec, probe: Probe) -> None:
    """Pick the learner's settings that differ among allies."""
    if draft["learner.algo"] in ("vdn", "qmix") and _allies_take_turns(game):
        draft.pick({"learner": _CAREFUL_EXPLORATION})
    elif draft["learner.algo"] in ("ppo", "mappo") and _has_rare_rewards(game, probe):
        _pick_for_rare_rewards(draft, game)


def _pick_for_rare_rewards(draft: Draft, game: GameSpec) -> None:
    """Many quick updates of a small network, so that each find is soon built on."""
    effort = 2 if draft["learner.algo"] == "mappo" else 1  # A team makes one decision where its members make several.
    learner = {"rollout_steps": 16 * effort, "epochs": 2 * effort}
    picks: dict[str, Any] = {"learner": _LEARNER | learner, "network": {"layers": _LAYERS}}
    widest = max(sum(sum(leaf.sizes) or prod(leaf.shape) for leaf in own.leaves) for own in game.agent_spaces.values())
    if draft["learner.algo"] == "mappo" and widest * _FRAME_STACK <= _LAYERS[0] and not draft["network.memory"]:
        # To act together, members must recall who has just gone from sight. Agents paid alone learn faster without.
        picks["pipeline"] = {"frame_stack": _FRAME_STACK}
    draft.pick(picks)


def _allies_take_turns(game: GameSpec) -> bool:
    return game.description.kind == "cooperative" and game.is_board_game and len(game.agent_spaces) > 1


def _allies_act_at_once(game: GameSpec, probe: Probe) -> bool:
    """Whether allies act at once, in a game without pictures. Pictures are too costly to learn from without replay."""
    are_allies = probe.acting_seats > 1.5 and not game.description.has_rivals
    return are_allies and not (game.has_pictures or game.family.has_long_games)


def _has_rare_rewards(game: GameSpec, probe: Probe) -> bool:
    """Whether allies act together in episodes of some length, and random play seldom brings them anything."""
    is_rare = probe.episode_steps > _TINY_EPISODE and len(probe.rewards) < _RARE * probe.turns
    return is_rare and _allies_act_at_once(game, probe)
