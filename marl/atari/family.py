"""The `Family` of Atari games, which is all that the rest of marl knows about them."""

from dataclasses import dataclass, replace
from typing import Any

from marl.atari.cartridge import Cartridge
from marl.atari.referee import Referee
from marl.env.description import Description
from marl.env.family import Family
from marl.env.games import Game
from marl.env.spec import GameSpec
from marl.pipeline.settings import PipelineSettings
from marl.settings import parse

_STICKINESS, _FRAME_SKIP = 0.25, 4
_SERVE_SHARE = 0.4  # Of the time until a fine, in the first half of which Pong takes no serve.
_MOST_IDLE_FRAMES = 32  # Longer than a held joystick takes to move a cursor.
_PICTURE_STEPS = {"crop", "grayscale", "resize", "interpolation", "points", "corners", "scenery"}


@dataclass(frozen=True)
class Atari(Family):
    """A game on an Atari emulator, for one player or several."""

    cartridge: Cartridge | None = None
    """How PettingZoo has set the emulator up; None in a single-agent env."""

    @classmethod
    def of(cls, env: Any, is_stock: bool, has_sticky_wrapper: bool) -> Atari | None:
        """The family of an env with an emulator inside, or None. `is_stock` means PettingZoo's own, unwrapped."""
        if (emulator := getattr(env.unwrapped, "ale", None)) is None:
            return None
        cartridge = Cartridge.inside(env)
        sticks = has_sticky_wrapper or emulator.getFloat("repeat_action_probability") > 0
        family = cls(has_lives=True, has_long_games=True, has_sticky_actions=sticks, copy_bytes=10**6)
        if not cartridge:
            return family
        return replace(
            family,
            description=Description(cartridge.kind, cartridge.sides, cartridge.kind != "cooperative", "a known env"),
            has_fast_path=is_stock,
            has_console=is_stock and cartridge.console_mode is not None,
            draws_cut_games=True,
            match_stickiness=None if sticks else _STICKINESS,  # Most cartridges ignore the seed.
            joystick_codes=cartridge.joystick_codes,
            frame_rate=60,
            cartridge=cartridge,
        )

    def new_game(self, pipeline: PipelineSettings, *, gray: bool, console: bool) -> Game:
        from marl.atari.game import AtariGame  # Other envs work where its emulator has no build.

        assert self.cartridge
        return AtariGame(self.cartridge, pipeline, gray=gray, console=console)

    def referee(self, game: Game) -> Referee | None:
        return Referee.of(self.cartridge, game.emulator)

    def default_pipeline(self, game: GameSpec, given: dict[str, Any], tries_sprites: bool) -> dict[str, Any]:
        # An env that skips frames has been prepared by its author, and one that takes turns has no frames.
        if game.frame_skippers or game.turn_based:
            return {"reward_clip": 1.0}
        pictures = [leaf for spaces in game.agent_spaces.values() for leaf in spaces.leaves if leaf.kind == "picture"]
        settings: dict[str, Any] = {
            "sticky_actions": 0.0 if self.has_sticky_actions else _STICKINESS,
            "frame_skip": _FRAME_SKIP,
            "max_pool": bool(pictures) and given.get("frame_skip") != 1,
            "reward_clip": 1.0,
        }
        cartridge, actions = self.cartridge, game.agent_spaces[game.agents[0]].actions
        if not cartridge or actions.sizes != (len(cartridge.joystick),):
            return settings
        asked = parse(PipelineSettings, {"frame_skip": given.get("frame_skip", _FRAME_SKIP)}, "pipeline").frame_skip
        is_whole_screen = {leaf.shape for leaf in pictures} == {cartridge.observation_shape}
        if not (tries_sprites and is_whole_screen) or given.keys() & _PICTURE_STEPS:
            return settings | _against_stalling(cartridge, asked)
        from marl.atari import sprites  # Other envs work where its emulator has no build.

        # Where many steps would show nothing new, longer ones let the discount see further ahead.
        is_slow = "frame_skip" not in given and sprites.changes_per_frame(cartridge) < 1 / _FRAME_SKIP
        settings["frame_skip"] = frame_skip = 2 * asked if is_slow else asked
        return settings | _against_stalling(cartridge, frame_skip) | sprites.sprite_pipeline(cartridge, frame_skip)


def _against_stalling(cartridge: Cartridge, frame_skip: int) -> dict[str, Any]:
    """The pipeline settings that keep a policy from stalling, in a game with a timer."""
    if cartridge.serve_frames:
        serves = [action for action, (*_, button) in enumerate(cartridge.joystick) if button]
        return {"serves": serves, "serve_every": max(int(_SERVE_SHARE * cartridge.serve_frames) // frame_skip, 1)}
    return {"repeat_limit": max(_MOST_IDLE_FRAMES // frame_skip, 1)} if cartridge.has_timed_moves else {}
