"""How a PettingZoo Atari env has set up its emulator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl.env.description import Kind

# From a ROM and the mode that PettingZoo plays, to the one-player mode with the same rules.
_CONSOLE_MODES = {
    ("boxing", 2): 1,
    ("double_dunk", 16): 0,
    ("ice_hockey", 1): 0,
    ("othello", 4): 1,
    ("pong", 4): 2,
    ("surround", 1): 2,
    ("tennis", 2): 1,
    ("video_checkers", 10): 1,
    ("warlords", 1): 1,
}
# The emulator cannot select Warlords' one-player game, so the cartridge is told of it by an address and a value in RAM.
_CONSOLE_SWITCHES = {"warlords": (89, 3)}
# From a ROM, or a ROM and mode, to the flips that leave its rules alone: the screen's axis, the column or row that
# stays in place, and the joystick's axis that is reversed. The paddles of Pong turn, so they have only the axis x.
_SYMMETRIES: dict[Any, list[tuple[str, float, str]]] = {
    "boxing": [("x", 80, "x"), ("y", 107, "y")],
    "combat": [("x", 80, "x"), ("y", 136, "x")],
    "ice_hockey": [("x", 80, "x")],
    ("pong", 4): [("x", 80, "nothing"), ("y", 114, "x")],
    ("pong", 21): [("x", 80, "nothing"), ("y", 114, "x")],
    ("pong", 41): [("x", 80, "x")],
    ("pong", 45): [("x", 80, "x")],
    "space_invaders": [("x", 80, "x")],
    "space_war": [("x", 80, "x"), ("y", 130, "x")],
    "surround": [("x", 80, "x"), ("y", 117, "y")],
    "tennis": [("x", 80, "x")],
    "warlords": [("x", 80, "x"), ("y", 105, "nothing")],
    "wizard_of_wor": [("x", 80, "x")],
}
# The frames that a player may take to press the button and put the ball in play, before it is fined.
_SERVE_FRAMES = {"pong": 120, "tennis": 180}
_TIMED_MOVES = ("double_dunk", "othello", "video_checkers")
# The emulator's codes, in order. U, D, L and R tilt the joystick, and F presses the button.
_JOYSTICK = ["", "F", "U", "R", "L", "D", "UR", "UL", "DR", "DL", "UF", "RF", "LF", "DF", "URF", "ULF", "DRF", "DLF"]
_MIXED = ("joust", "mario_bros", "space_invaders", "wizard_of_wor")
_COOPERATIVE = ("entombed", 3)


@dataclass(frozen=True)
class Cartridge:
    """The ROM, mode and spaces of a stock PettingZoo Atari env."""

    rom: str
    mode: int
    players: int
    joystick_codes: tuple[int, ...]
    frame_cap: int
    observation_type: str
    observation_shape: tuple[int, ...]

    @classmethod
    def inside(cls, env: Any) -> Cartridge | None:
        """The cartridge of a PettingZoo Atari env, however it is wrapped."""
        core = env.unwrapped
        if not type(getattr(core, "ale", None)).__module__.startswith("multi_agent_ale_py"):
            return None
        shape = core.observation_space(core.possible_agents[0]).shape
        codes = tuple(core.action_mapping.tolist())
        return cls(core.rom_path, int(core.mode), core.num_players, codes, core.max_cycles, core.obs_type, shape)

    @property
    def title(self) -> str:
        """The ROM's name."""
        return Path(self.rom).stem

    @property
    def console_mode(self) -> int | None:
        """The mode in which the cartridge plays every seat but the first."""
        return _CONSOLE_MODES.get((self.title, self.mode))

    @property
    def console_switch(self) -> tuple[int, int] | None:
        """A RAM address and value that give the console its seats after each reset, in games with no mode for it."""
        return _CONSOLE_SWITCHES.get(self.title)

    @property
    def symmetries(self) -> list[tuple[str, float, str]]:
        """The flips that leave the rules alone: the screen's axis, its line, and the joystick's reversed axis."""
        return _SYMMETRIES.get(self.title) or _SYMMETRIES.get((self.title, self.mode), [])

    @property
    def serve_frames(self) -> int:
        """The frames after which a player that has not served is fined; 0 in a game with no serve."""
        return _SERVE_FRAMES.get(self.title, 0)

    @property
    def has_timed_moves(self) -> bool:
        """Whether the game stands still until a player has picked a move or a play, and fines it for waiting."""
        return self.title in _TIMED_MOVES

    @property
    def joystick(self) -> list[tuple[int, int, bool]]:
        """How far each action tilts the joystick to the right and down, and whether it presses the button."""
        names = [_JOYSTICK[code] for code in self.joystick_codes]
        return [(("R" in name) - ("L" in name), ("D" in name) - ("U" in name), "F" in name) for name in names]

    @property
    def kind(self) -> Kind:
        """Whether the game is a contest, cooperative or mixed."""
        is_cooperative = (self.title, self.mode) == _COOPERATIVE
        return "cooperative" if is_cooperative else "mixed" if self.title in _MIXED else "contest"

    @property
    def sides(self) -> list[int]:
        """Each player's side. Four-player Pong is played in pairs."""
        return [player % 2 if self.title == "pong" else player for player in range(self.players)]
