"""A person against a player: by keyboard in Atari games, and by typing moves in others."""

import ast
import os
import sys
import threading
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from marl.arena.exhibition import Exhibition, QuitGame
from marl.arena.window import Window
from marl.assignments import Assignments
from marl.env.catalog import EnvName
from marl.env.spec import GameSpec
from marl.errors import MarlError, choose
from marl.matches.conditions import PlayOptions, conditions_for
from marl.matches.episodes import saving
from marl.matches.pairings import pairings
from marl.matches.players import PlayerName, find_player, name_player
from marl.policies.player_spec import PlayerSpec
from marl.spaces.codec import ActionCodec
from marl.spaces.seat_spaces import AgentSpaces, find_mask
from marl.store import code

_TYPING_FRAME_RATE, _SECONDS_AFTER_THE_END = 30, 2
_MOST_MOVES_LISTED = 100


@dataclass(frozen=True)
class Played:
    """The result of a game that a person played."""

    agent: str
    """The agent that the person played."""
    scores: dict[str, float]
    """By agent: the scoreboard where rewards do not tell who wins, and the returns elsewhere."""
    finished: bool
    frames: int


def play(
    player: PlayerName,
    *,
    env: EnvName | None = None,
    agent: str | None = None,
    seed: int | None = None,
    max_steps: int | str | None = None,
    sample: bool | None = None,
    set: Assignments = (),  # noqa: A002 - the name of the flag
    save_episodes: str | os.PathLike[str] | None = None,
    trust: bool = False,
) -> Played:
    """Play one game against `player`, as `agent` (by default the first) and any others of its side.

    In Atari games, the arrow keys are the joystick and the space bar is its button. Elsewhere, type each move in the
    window or the terminal. Escape leaves. Without a `seed`, each game is different.
    """
    seed = int(np.random.default_rng().integers(2**31)) if seed is None else seed
    with code.trusting(trust), ExitStack() as cleanup:
        player_spec = find_player(name_player(player))
        conditions = conditions_for(
            [player_spec], env, PlayOptions.of(seed=seed, max_steps=max_steps, sticky_actions=0, sample=sample, set=set)
        )
        spec, human = conditions.game, _HumanPlayer(conditions.game)
        person = PlayerSpec("you", function=human.ask)
        casts = {
            pairing.own[0]: pairing.cast for pairing in pairings(spec, person, player_spec) if len(pairing.own) == 1
        }
        playable = [spec.agents[number] for number, side in enumerate(spec.sides) if side in casts]
        agent = choose("agent for you to play", agent or playable[0], playable)
        cast = casts[spec.sides[spec.agents.index(agent)]]
        conditions = cleanup.enter_context(saving(conditions, save_episodes))
        game = cleanup.enter_context(closing(Exhibition(conditions, cast)))
        window = Window.open() if isinstance(game.render(), np.ndarray) else None
        if window:
            cleanup.callback(window.close)
        if spec.family.joystick_codes and not window:
            raise MarlError("this game needs a window, and there is no display to open one on.")
        finished = human.run(game, window, f"you are {agent}", [seat for seat, who in enumerate(cast) if who is person])
        return Played(agent, dict(zip(spec.agents, game.scores, strict=True)), finished, game.frames)


class _HumanPlayer:
    """The person's side of a game: a joystick that is read on every frame, or else a move that is typed each turn."""

    def __init__(self, spec: GameSpec) -> None:
        self._spec, self._joystick_codes = spec, spec.family.joystick_codes
        self._lines: SimpleQueue[str | None] = SimpleQueue()

    def run(self, game: Exhibition, window: Window | None, title: str, agents: list[int]) -> bool:
        """Play as `agents`, and return whether the game came to its end."""
        self._game, self._window, self._title = game, window, title
        if not self._joystick_codes:
            threading.Thread(target=self._read_terminal, daemon=True).start()
        if not game.play(lambda: self._read_joystick(agents)):
            return False
        for _ in range(_SECONDS_AFTER_THE_END * _TYPING_FRAME_RATE if window else 1):
            if not window or window.is_open:
                self._show("the game is over", _TYPING_FRAME_RATE)
        return True

    def _read_joystick(self, agents: list[int]) -> dict[int, int]:
        if not (self._window and self._joystick_codes):
            return {}
        self._show(f"{self._title}. Arrows move, space fires, Esc leaves.", self._game.frame_rate)
        if not self._window.is_open:
            raise QuitGame
        return dict.fromkeys(agents, self._window.joystick(self._joystick_codes))

    def _show(self, caption: str, frame_rate: float) -> None:
        picture = self._game.render()
        if isinstance(picture, str):
            print(picture, file=sys.stderr)
        elif self._window and picture is not None:
            self._window.show(picture, caption, frame_rate)

    def ask(self, observation: Any, info: Any, agent: str) -> Any:
        """The legal move that the person types. A joystick replaces the action on each frame, so any will do there."""
        spaces = self._spec.agent_spaces[agent]
        if self._joystick_codes:
            return spaces.actions.noop()
        codec = ActionCodec(spaces.actions)
        legal = codec.legal(find_mask(observation, info))
        listed = np.flatnonzero(legal)[:_MOST_MOVES_LISTED].tolist() if codec.is_index else []
        moves = [codec.decode(move) for move in listed]
        hint = f"one of {', '.join(map(str, moves))}" if moves else spaces.actions.describe()
        if not self._window:
            picture = self._game.render()
            print(picture if isinstance(picture, str) else _as_text(spaces, observation), file=sys.stderr)
        print(f"Your move as {agent} ({hint}):", file=sys.stderr)
        while (line := self._next_line(hint)) is not None:
            with suppress(ValueError, TypeError, LookupError, SyntaxError):
                action = codec.encode(ast.literal_eval(line.strip())).reshape(codec.shape)
                if codec.allows(legal, action):
                    return codec.decode(action.tolist())
            print(f"{line.strip()!r} is not a legal move. Type {hint}:", file=sys.stderr)
        raise QuitGame

    def _next_line(self, hint: str) -> str | None:
        window, picture = self._window, self._game.render()
        if not window:
            return self._lines.get()
        assert isinstance(picture, np.ndarray)
        while window.is_open and not window.lines:
            window.show(picture, f"{self._title}. Type {hint}, then Enter: {window.typed}", _TYPING_FRAME_RATE)
            with suppress(Empty):
                window.lines += filter(None, [self._lines.get_nowait()])
        return window.lines.pop(0) if window.is_open else None

    def _read_terminal(self) -> None:
        with suppress(OSError, ValueError):
            for line in sys.stdin:
                self._lines.put(line)
        self._lines.put(None)


def _as_text(spaces: AgentSpaces, observation: Any) -> str:
    """An observation, with each plane of a board as a grid."""
    values = ((leaf, np.asarray(leaf.pick(observation))) for leaf in spaces.leaves)
    return "\n".join(
        str(leaf.as_grid(value).transpose(2, 0, 1) if leaf.kind == "board" else value) for leaf, value in values
    )
