"""One game, played frame by frame so that it can be watched."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from marl.arrays import Array, derive_seed
from marl.env.catalog import make_env
from marl.env.codec import ActionCodec
from marl.env.games import ACTING, Sighting
from marl.env.referee import Referee
from marl.env.spaces import TeamSpaces, find_mask
from marl.errors import user_code
from marl.matches.conditions import Conditions
from marl.matches.episodes import Seating
from marl.matches.pairings import Cast
from marl.policies.entrant import CONSOLE, Entrant
from marl.policies.player import Player, TeamPlayer
from marl.policies.policy import ScriptedPolicy

PERSON = Entrant("you")
_ATARI_FRAME_RATE, _BOARD_FRAME_RATE, _USUAL_FRAME_RATE = 60, 2, 15


class Exhibition:
    """Trained players act as they do in anybody's own loop. The caller gives the actions of `PERSON`."""

    def __init__(self, conditions: Conditions, cast: Cast) -> None:
        self._conditions, self._cast, spec = conditions, cast, conditions.game
        seating, self._rng = Seating.of(conditions, cast), np.random.default_rng(conditions.seed)
        with closing(make_env(spec.env, spec.wrappers)) as env:
            about = getattr(env, "metadata", {})
        self._render_mode = next(
            (mode for mode in ("rgb_array", "ansi") if mode in about.get("render_modes", ())), None
        )
        if self._render_mode and not spec.is_fast:
            kwargs = spec.env.kwargs | {"render_mode": self._render_mode}
            spec = replace(spec, env=spec.env.model_copy(update={"kwargs": kwargs}))
        usual_rate = _BOARD_FRAME_RATE if spec.is_board_game else about.get("render_fps") or _USUAL_FRAME_RATE
        self.frame_rate: float = _ATARI_FRAME_RATE if spec.cartridge else usual_rate

        self._seated = seating.game
        self._seat_of = {agent: seat for seat, members in seating.game.members.items() for agent in members}
        self._drawn = {id(entrant): entrant.sampling(conditions.sample).drawn(self._rng) for entrant in cast}
        self._codecs = [ActionCodec(spaces.actions) for spaces in spec.agent_spaces.values()]
        self._players: dict[str, Any] = {}
        self._held: list[Any] = [None] * len(cast)
        frames = conditions.pipeline.model_copy(update={"frame_skip": 1, "max_pool": False})
        self._game = spec.new_game(frames, console=any(entrant.name == CONSOLE for entrant in cast))
        self._referee: Referee | None = None
        self.returns, self._frame = [0.0] * len(cast), 0
        self.turns: dict[int, Sighting] = {}
        """The sightings of the agents that must act, by agent. There are none once the game is over."""
        self._take(lambda: self._game.reset(derive_seed(conditions.seed, "exhibition")))
        self._referee = Referee.of(spec.cartridge, self._game.emulator)

    @property
    def scores(self) -> list[float]:
        """The scoreboard where rewards do not tell who wins, and the returns elsewhere."""
        return self._referee.scores if self._referee else self.returns

    def render(self) -> Array | str | None:
        """A colour picture, or else text, or None if the env gives neither."""
        if self._conditions.game.is_fast:
            screen = self._game.emulator.getScreenRGB()
            return cv2.resize(screen, None, fx=3, fy=2, interpolation=cv2.INTER_NEAREST)  # As a television showed it.
        with user_code(f"the env {self._conditions.game.env.id}"):
            return self._game.render() if self._render_mode else None

    @property
    def person_turns(self) -> dict[int, Sighting]:
        """The part of `turns` that is `PERSON`'s."""
        return {agent: seen for agent, seen in self.turns.items() if self._cast[agent] is PERSON}

    def step(self, person: Mapping[int, Any] = {}) -> None:
        """Play one frame. `person` has an action for each of `person_turns`."""
        skip, actions = self._conditions.pipeline.frame_skip, self._held
        for seat in dict.fromkeys(map(self._seat_of.__getitem__, self.turns)):
            agent = self._seated.members[seat][0]
            entrant = self._drawn[id(self._cast[agent])]
            if self._frame < skip * self._conditions.random_steps:
                for member in self.turns.keys() & set(self._seated.members[seat]):
                    actions[member] = self._draw(self.turns[member])
            elif entrant.lineup:
                for member, action in self._ask_trained(entrant, seat).items():
                    actions[member] = action
            elif self._cast[agent] is PERSON:
                actions[agent] = person[agent]
            elif self._frame % skip == 0 or actions[agent] is None:
                actions[agent] = self._ask_untrained(entrant, seat, self.turns[agent])
        self._frame += 1
        self._take(lambda: self._game.step(list(actions)))
        if self._frame >= skip * self._conditions.max_steps or (self._referee and self._referee.is_over):
            self.turns = {}

    def close(self) -> None:
        """Close the env."""
        self._game.close()

    def _take(self, play: Callable[[], list[Sighting]]) -> None:
        with user_code(f"the env {self._conditions.game.env.id}"):
            seen = play()
        self.turns = {sighting[0]: sighting for sighting in seen if sighting[1] == ACTING}
        for agent, status, reward, *_ in seen:
            self.returns[agent] += float(reward)
            if status != ACTING and self._seat_of[agent] not in self._seated.team_spaces:
                self._players.pop(self._seat_of[agent], None)  # Whoever takes the seat next is a newcomer.
        if self._referee:
            self._referee.watch(seen)

    def _ask_trained(self, entrant: Entrant, seat: str) -> dict[int, Any]:
        members, spaces = self._seated.members[seat], self._seated.seats[seat]
        if seat not in self._players:
            assert entrant.lineup
            policy = entrant.lineup.policy_of(entrant.network(self._seated, seat), self._rng)
            self._players[seat] = (
                TeamPlayer(policy, members[0], [*map(str, members)])
                if isinstance(spaces, TeamSpaces)
                else Player(policy, members[0])
            )
        observations, infos = ({agent: seen[at] for agent, seen in self.turns.items()} for at in (3, 5))
        if isinstance(spaces, TeamSpaces):
            return self._players[seat].act(observations, infos, self._game.env_state() if spaces.state else None)
        return {members[0]: self._players[seat].act(observations[members[0]], infos[members[0]])}

    def _ask_untrained(self, entrant: Entrant, seat: str, seen: Sighting) -> Any:
        agent, _, _, observation, _, info = seen
        policy = entrant.policy(self._seated, seat, 0, self._rng)
        if isinstance(policy, ScriptedPolicy):
            return policy.ask(agent, observation, info)
        return self._draw(seen)

    def _draw(self, seen: Sighting) -> Any:
        agent, _, _, observation, _, info = seen
        codec = self._codecs[agent]
        return codec.decode(codec.draw(codec.legal(find_mask(observation, info)), self._rng).tolist())
