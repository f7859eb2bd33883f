"""The `pipeline.sprites` section of the settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from marl.settings import Settings

Grey = Annotated[int, Field(ge=0, le=255)]
Tilt = Annotated[int, Field(ge=-1, le=1)]


class PlayerSprite(Settings):
    """How to tell the sprite that an agent steers from the others."""

    grey: Grey
    usual: tuple[float, float, float, float]
    """Its mean column, row, width and height."""
    spread: tuple[float, float, float, float]
    """How far each of those strays."""


class Symmetry(Settings):
    """A flip of the screen that leaves a game's rules as they are."""

    axis: Literal["x", "y"]
    line: float
    """The column or row of the cropped screen that stays in place."""
    reverses: Literal["x", "y", "nothing"]
    """The axis of the joystick that the flip reverses."""


class SpriteSettings(Settings):
    """Shows each agent a grey screen as the sprites on it, seen from its own. marl finds these for Atari games."""

    players: list[PlayerSprite] = []
    """Each agent's own sprite: its `grey`, and the `usual` value and `spread` of its column, row, width and height.
    Empty for no sprites."""
    floor: Grey = 0
    """The grey that the players move on."""
    scenery: str = ""
    """Two packed pictures of what stands still. A pixel that matches either is part of no sprite."""
    player_slots: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    """How many further large and small sprites in each player's grey are shown, nearest first."""
    slots: list[tuple[Grey, NonNegativeInt, NonNegativeInt]] = []
    """`[grey, large, small]`: the same for other greys. Those that are not listed share one slot of each size."""
    console_greys: list[tuple[Grey, Grey]] = []
    """`[grey, usual grey]` of each colour, floor first, in a game whose one-player mode has other colours."""
    symmetries: list[Symmetry] = []
    """Flips that bring an agent's own sprite into the top left: the `axis`, the `line` that stays in place, and the
    axis of the joystick that it `reverses`."""
    joystick: list[tuple[Tilt, Tilt, bool]] = []
    """`[right, down, button]` of each action."""

    @model_validator(mode="after")
    def _check_symmetries(self) -> Self:
        if any(
            self.flipped(position, flip) not in self.joystick for flip in self.symmetries for position in self.joystick
        ):
            raise ValueError("each of pipeline.sprites.symmetries should turn every action into an action")
        return self

    @staticmethod
    def flipped(position: tuple[int, int, bool], symmetry: Symmetry) -> tuple[int, int, bool]:
        """The position of the joystick that does the same on the flipped screen."""
        right, down, button = position
        return -right if symmetry.reverses == "x" else right, -down if symmetry.reverses == "y" else down, button

    def __bool__(self) -> bool:
        return bool(self.players)
