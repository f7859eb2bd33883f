"""The fast path for PettingZoo's Atari games, which drives the emulator directly."""

import ctypes
from collections.abc import Sequence
from typing import Any

import cv2
from multi_agent_ale_py.ale_python_interface import ALEInterface, ale_lib

from marl.arrays import Array
from marl.atari.cartridge import Cartridge
from marl.atari.screens import GrayScreen, Screen
from marl.env.games import ACTING, TERMINATED, TRUNCATED, AgentStep, Game, Joysticks, agent_step
from marl.pipeline.settings import PipelineSettings

_ZEROS = bytes((ctypes.c_int * 4)())


class AtariGame(Game):
    """An Atari game that matches the stock env, but converts only the frames in use. Players share one array."""

    def __init__(self, cartridge: Cartridge, pipeline: PipelineSettings, *, gray: bool, console: bool) -> None:
        self._cartridge, self._pools, self._joysticks = cartridge, pipeline.max_pool, Joysticks(pipeline)
        self._mode, self._players = (cartridge.console_mode, 1) if console else (cartridge.mode, cartridge.players)
        self._switch = cartridge.console_switch if console else None
        self._console_returns = [0.0] * (cartridge.players - 1)
        # The emulator writes as many values as it has players, which is four at most.
        self._codes, self._rewards, self._lives = ((ctypes.c_int * 4)() for _ in range(3))
        self._live: list[int] = []
        self._frame = 0
        ALEInterface.setLoggerMode("error")
        self.emulator = ALEInterface()
        self.emulator.setFloat("repeat_action_probability", 0.0)
        handle, shape, kind = self.emulator.obj, cartridge.observation_shape, cartridge.observation_type
        if kind == "grayscale_image" or (gray and kind != "ram"):
            self._screen: Screen = GrayScreen(handle, shape)
        else:
            self._screen = Screen(handle, shape, ale_lib.getRAM if kind == "ram" else ale_lib.getScreenRGB)

    def reset(self, seed: int | None) -> list[AgentStep]:
        if seed is not None:
            self.emulator.setInt("random_seed", seed)
            self.emulator.loadROM(self._cartridge.rom)
            self.emulator.setMode(self._mode)
        self.emulator.reset_game()
        if self._switch:
            self.emulator.setRAM(*self._switch)
        self._console_returns = [0.0] * len(self._console_returns)
        self._joysticks.reset(seed)
        self._live, self._frame = list(range(self._players)), 0
        if idle := self._joysticks.idle_frames([0] * self._cartridge.players):
            return self._play(idle, pools=False)
        self._screen.read()
        return self._turns()

    def state(self) -> dict[str, Any]:
        """All that the rest of the game depends on. The emulator's own state leaves out the screen."""
        clone = self.emulator.cloneSystemState()
        emulator = self.emulator.encodeState(clone)
        self.emulator.deleteState(clone)
        about = {"joysticks": self._joysticks.state(), "live": self._live, "frame": self._frame}
        return about | {"emulator": emulator, "screen": self._screen.pixels.copy()}

    def restore(self, state: dict[str, Any]) -> list[AgentStep]:
        clone = self.emulator.decodeState(state["emulator"])
        self.emulator.restoreSystemState(clone)
        self.emulator.deleteState(clone)
        self._joysticks.restore(state["joysticks"])
        self._live, self._frame = state["live"], state["frame"]
        self._screen.show(state["screen"])
        return self._turns()

    def console_returns(self, own_return: float) -> list[float]:
        """The console's returns: minus the player's in a one-player mode, or else counted to the game's end."""
        if not self._switch:
            return [-own_return]
        while not (self._live or self.emulator.game_over()) and self._frame < self._cartridge.frame_cap:
            ale_lib.actMulti(self.emulator.obj, self._codes, self._rewards)
            self._count_for_console()
            self._frame += 1
        return self._console_returns

    def _count_for_console(self) -> None:
        if self._switch:
            self._console_returns = [
                own + new for own, new in zip(self._console_returns, self._rewards[1:], strict=True)
            ]

    def render(self) -> Array:
        """The screen, in the proportions that a television showed."""
        return cv2.resize(self.emulator.getScreenRGB(), None, fx=3, fy=2, interpolation=cv2.INTER_NEAREST)

    def _turns(self) -> list[AgentStep]:
        return [AgentStep(seat, ACTING, 0.0, self._screen.pixels) for seat in self._live]

    def step(self, actions: Sequence[int]) -> list[AgentStep]:
        return self._play(self._joysticks.frames(actions), self._pools)

    def hold(self, actions: Sequence[int], frames: int) -> Array:
        """Hold the joysticks for some frames, and return a copy of the grey screen [height, width]."""
        self._play([actions] * frames, pools=False)
        return self._screen.pixels[..., 0].copy()

    @property
    def is_over(self) -> bool:
        """Whether the game has ended, by its own rules."""
        return not self._live

    def _play(self, frames: list[Sequence[int]], pools: bool) -> list[AgentStep]:
        handle, codes, rewards, lives = self.emulator.obj, self._codes, self._rewards, self._lives
        playing = live = self._live
        earned = [0.0] * self._players
        before = pressed = None
        on_frame = self.on_frame
        # This loop is all that stands between the emulator and its limit, so it does nothing while nothing changes.
        for left, held in enumerate(frames[: self._cartridge.frame_cap - self._frame], start=1 - len(frames)):
            if on_frame:
                held = on_frame(held)
            if held is not pressed:
                pressed = held
                for player in range(self._players):
                    codes[player] = self._cartridge.joystick_codes[held[player] if player in live else 0]
            ale_lib.actMulti(handle, codes, rewards)
            if bytes(rewards) != _ZEROS:
                for player in live:
                    earned[player] += rewards[player]
                self._count_for_console()
            ale_lib.lives(handle, lives)
            if bytes(lives) != _ZEROS and min(lives) < 0:
                live, pressed = [player for player in live if lives[player] >= 0], None
            if not live or ale_lib.game_over(handle):
                live = []
                break
            if pools and left == -1:
                self._screen.read()
                before = self._screen.pixels.copy()
        self._screen.read()
        self._live, self._frame = live, self._frame + len(frames)
        status = TRUNCATED if self._frame >= self._cartridge.frame_cap else ACTING
        pixels, before = self._screen.pixels, before if live else None
        return [
            agent_step((player, status if player in live else TERMINATED, earned[player], pixels, before, None))
            for player in playing
        ]
