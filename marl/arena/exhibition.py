"""One game that is played frame by frame, for a video or with a person in it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from marl.arrays import Array, derive_seed
from marl.env.catalog import make_env
from marl.errors import user_code
from marl.matches.conditions import Conditions
from marl.matches.episodes import seated
from marl.matches.pairings import Cast

_BOARD_FRAME_RATE, _USUAL_FRAME_RATE = 2, 15


class QuitGame(BaseException):
    """Raised within a game to abandon it. It is no `Exception`, so that the env's own handlers let it through."""


class Exhibition:
    """One game in an env that can be rendered, played by the same loop as any match."""

    def __init__(self, conditions: Conditions, cast: Cast) -> None:
        spec, self._cleanup = conditions.game, ExitStack()
        with closing(make_env(spec.env, spec.wrappers)) as env:
            metadata = getattr(env, "metadata", {})
        mode = next((mode for mode in ("rgb_array", "ansi") if mode in metadata.get("render_modes", ())), None)
        if mode and not spec.family.has_fast_path:
            spec = replace(spec, env=spec.env.model_copy(update={"kwargs": spec.env.kwargs | {"render_mode": mode}}))
        usual_rate = _BOARD_FRAME_RATE if spec.is_board_game else metadata.get("render_fps") or _USUAL_FRAME_RATE
        self.frame_rate: float = spec.family.frame_rate or usual_rate
        self.frames = 0
        """The number of frames played so far."""
        self._name, self._renders = f"the env {spec.env.id}", bool(mode)
        conditions = replace(conditions, game=spec, workers=0, seed=derive_seed(conditions.seed, "exhibition"))
        vector, self._steps = self._cleanup.enter_context(seated(conditions, [cast]))
        self._sub_env = vector.local_copy()

    @property
    def scores(self) -> list[float]:
        """Each agent's score so far: the scoreboard where rewards do not tell who wins, and otherwise its return."""
        return self._sub_env.scores

    def render(self) -> Array | str | None:
        """The current frame as an RGB image, or else as text, or None if the env renders neither."""
        with user_code(self._name):
            return self._sub_env.game.render() if self._renders else None

    def play(self, before_frame: Callable[[], dict[int, Any] | None]) -> bool:
        """Play until the game ends or `QuitGame` is raised, and return whether it ended.

        `before_frame` is called before each frame, and may give actions that replace those of some agents.
        """

        def on_frame(actions: Sequence[Any]) -> Sequence[Any]:
            overrides = before_frame() or {}
            self.frames += 1
            if self._sub_env.recorder:
                self._sub_env.recorder.act(overrides)
            return [overrides.get(agent, action) for agent, action in enumerate(actions)]

        self._sub_env.game.on_frame = on_frame
        try:
            for _ in self._steps:
                pass
        except QuitGame:
            return False
        return True

    def close(self) -> None:
        """Close the env."""
        self._cleanup.close()
