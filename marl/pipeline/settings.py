"""The `pipeline` section of the settings."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from marl.errors import MarlError
from marl.pipeline.sprite_settings import SpriteSettings
from marl.settings import Arguments, Settings
from marl.spaces.seat_spaces import MASK_KEY, AgentSpaces, Leaf


class PipelineSettings(Settings):
    """What happens between the env and the network, in this order."""

    wrappers: list[Arguments] = []
    """SuperSuit or PettingZoo wrappers, each a name or `{name = "...", argument = ...}`. They are part of the env."""
    sticky_actions: float = Field(0.0, ge=0, lt=1)
    """Chance, for each agent on each frame, that its previous action is repeated."""
    noop_starts: NonNegativeInt = 0
    """Begin each episode with between 1 and this many frames of action 0; 0 for none."""
    frame_skip: PositiveInt = 1
    """Frames in one env step. Their rewards are summed."""
    observation_keys: list[str] = []
    """The entries of a Dict or Tuple observation that policies see, such as `["image", "sensors.lidar"]`; empty for
    all. Text is always left out, and the action mask always applies."""
    channels: Literal["auto", "first", "last", "square"] = "auto"
    """The channel axis of pictures and boards. `auto` tells by the shape. `square`, the rule of runs up to format 3,
    is `first` if that axis is the shortest and the other two are closer in length."""
    crop: list[NonNegativeInt] = []
    """`[top, bottom, left, right]` in pixels, without the bottom row and right column; empty for none."""
    grayscale: bool = False
    """Turn RGB pictures grey."""
    max_pool: bool = False
    """Take the maximum of the last two frames of a step, for sprites that flicker."""
    resize: list[PositiveInt] = []
    """`[height, width]` in pixels; empty for none."""
    interpolation: Literal["smooth", "linear", "nearest"] = "smooth"
    """How to resize. `smooth` first averages pairs of pixels, and is the only one that keeps every one-pixel sprite."""
    points: NonNegativeInt = 0
    """Keep a grey picture as a list of at most this many pixels that differ from its background; 0 for off."""
    corners: bool = False
    """With `points`, keep only the corners of each patch of one grey. A rectangle is then four points at any size."""
    scenery: str = ""
    """The background for `points` as a packed picture; empty for one plain grey."""
    sprites: SpriteSettings = SpriteSettings()
    frame_stack: int = Field(1, ge=1, le=255)
    """Observations that a policy sees at once. An episode starts with its first one repeated."""
    perspective: Literal["none", "mirror", "indicator", "both"] = "none"
    """How a shared policy tells its seat: pictures flipped left to right for every second agent, a one-hot of the
    agent, or the flip with a one-hot of each pair of agents."""
    bins: NonNegativeInt = 0
    """Cut each number of a Box action into this many evenly spaced values; 0 keeps it continuous."""
    actions: Literal["auto", "joint", "branches"] = "auto"
    """One choice among all combinations of an action's parts, or a choice for each part. `auto` is `joint` up to
    100,000 combinations. The algorithm picks this."""
    serve_every: NonNegativeInt = 0
    """Once in this many steps, leave a policy only `serves` to choose from, so that it cannot stall; 0 for never."""
    serves: list[NonNegativeInt] = []
    """The actions that put the ball in play."""
    repeat_limit: int = Field(0, ge=0, le=255)
    """Once a policy has seen a frame this often in an episode, its next actions are random; 0 for never."""
    life_ends_return: bool = False
    """In learning, treat the loss of an Atari life as an ending. The game itself goes on."""
    reward_clip: float = Field(0.0, ge=0)
    """Largest size of a step's reward in learning; 0 for no limit. Reported returns are never clipped."""
    reward_scale: float = Field(1.0, gt=0)
    """Factor on rewards in learning, after clipping."""

    @field_validator("wrappers", mode="before")
    @classmethod
    def _name_each_wrapper(cls, wrappers: Any) -> Any:
        if not isinstance(wrappers, list):
            return wrappers
        tables = [{"name": wrapper} if isinstance(wrapper, str) else wrapper for wrapper in wrappers]
        if not all(isinstance(table, dict) and isinstance(table.get("name"), str) for table in tables):
            raise ValueError("Each wrapper should be a name, or a table with a name")
        return tables

    @field_validator("crop")
    @classmethod
    def _check_crop(cls, crop: list[int]) -> list[int]:
        if crop and (len(crop) != 4 or crop[0] >= crop[1] or crop[2] >= crop[3]):
            raise ValueError("Input should be [top, bottom, left, right], with top < bottom and left < right")
        return crop

    @field_validator("resize")
    @classmethod
    def _check_resize(cls, resize: list[int]) -> list[int]:
        if len(resize) not in (0, 2):
            raise ValueError("Input should be [height, width]")
        return resize

    @field_validator("bins")
    @classmethod
    def _check_bins(cls, bins: int) -> int:
        if bins == 1:
            raise ValueError("Input should be 0 or at least 2")
        return bins

    @model_validator(mode="after")
    def _check_max_pool(self) -> Self:
        if self.max_pool and self.frame_skip == 1:
            raise ValueError("pipeline.max_pool needs a pipeline.frame_skip of 2 or more")
        return self

    def leaves_of(self, spaces: AgentSpaces) -> list[Leaf]:
        """The leaves that a policy sees, each with the layout that it is read in."""
        return [leaf.model_copy(update={"layout": self.channels}) for leaf in spaces.select(self.observation_keys)]

    def check_keys(self, agents: Iterable[AgentSpaces]) -> None:
        """Refuse a key in `observation_keys` that names nothing readable in any agent's observation."""
        known = dict.fromkeys(key for spaces in agents for key in spaces.keys)
        for key in self.observation_keys:
            if key not in (*known, MASK_KEY):
                advice = f"Choose from: {', '.join(known)}." if known else "It has no keys, so leave the setting out."
                raise MarlError(f"pipeline.observation_keys: the observation has no array '{key}'. {advice}")

    def picture_steps(self) -> list[str]:
        """The settings that are on and need pictures."""
        steps = [key for key in ("crop", "grayscale", "max_pool", "resize", "points", "sprites") if getattr(self, key)]
        return steps + ["perspective"] * (self.perspective in ("mirror", "both"))

    def sight(self) -> dict[str, Any]:
        """The settings that decide what a policy sees."""
        rules = {"sticky_actions", "noop_starts", "life_ends_return", "reward_clip", "reward_scale"}
        sight = self.model_dump(exclude=rules | {"bins", "actions", "serve_every", "serves", "repeat_limit"})
        # The two rules agree on most shapes, and where they do not, the inputs' shapes differ.
        return sight | {"channels": "auto"} if self.channels == "square" else sight

    def describe(self) -> str:
        """The steps that are switched on."""
        points = "corners" if self.corners else "points"
        steps = {
            **{wrapper["name"]: True for wrapper in self.wrappers},
            f"sticky actions {self.sticky_actions:g}": self.sticky_actions,
            f"up to {self.noop_starts} no-ops": self.noop_starts,
            f"frame skip {self.frame_skip}": self.frame_skip > 1,
            f"keys {', '.join(self.observation_keys)}": self.observation_keys,
            f"channels {self.channels}": self.channels in ("first", "last"),
            f"crop {self.crop}": self.crop,
            "grayscale": self.grayscale,
            "max of 2 frames": self.max_pool,
            f"resize {'x'.join(map(str, self.resize))} ({self.interpolation})": self.resize,
            f"{self.points} {points}{' off the scenery' if self.scenery else ''}": self.points,
            "sprites": self.sprites,
            f"frame stack {self.frame_stack}": self.frame_stack > 1,
            f"{self.perspective} perspective": self.perspective != "none",
            f"{self.bins} bins": self.bins,
            "actions as branches": self.actions == "branches",
            f"a serve every {self.serve_every} steps": self.serve_every,
            f"a random action after {self.repeat_limit} repeats": self.repeat_limit,
            "a lost life ends the return": self.life_ends_return,
            f"reward clip {self.reward_clip:g}": self.reward_clip,
            f"reward scale {self.reward_scale:g}": self.reward_scale != 1,
        }
        return " > ".join(step for step, is_on in steps.items() if is_on) or "none"
