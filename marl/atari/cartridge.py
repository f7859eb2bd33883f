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
    def kind(self) -> Kind:
        """Whether the game is a contest, cooperative or mixed."""
        is_cooperative = (self.title, self.mode) == _COOPERATIVE
        return "cooperative" if is_cooperative else "mixed" if self.title in _MIXED else "contest"

    @property
    def sides(self) -> list[int]:
        """Each player's side. Four-player Pong is played in pairs."""
        return [player % 2 if self.title == "pong" else player for player in range(self.players)]
