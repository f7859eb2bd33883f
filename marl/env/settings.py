"""The `env` section."""

from marl.env.info import InfoSetting
from marl.settings import Arguments, Count, PositiveCount, Settings


class EnvSettings(Settings):
    """Which env is played."""

    id: str
    """A name from `marl envs` or Gymnasium, `package:Name-v0`, `file.py`, `file.py:factory` or `module:factory`."""
    kwargs: Arguments = {}
    """Keyword arguments for the env's factory."""
    copies: PositiveCount = 32
    """Copies of the env that training steps together."""
    episode_steps: Count = 0
    """Env steps after which a training episode is truncated; 0 for never."""
    info: InfoSetting = True
    """The numbers in `info` that are [logged](metrics.md): all, none, a list of keys, or keys with reductions, as in
    `{price = ["mean", "max"], sold = "sum"}`. The reductions are `mean`, `sum`, `last`, `min` and `max`."""
    fast_path: bool = True
    """Drive the emulator directly in PettingZoo's Atari games, unless there are `pipeline.wrappers`."""
    roms: str = ""
    """A folder of Atari ROMs, such as one filled by AutoROM; empty for those that ale-py ships."""
    spawns: bool = False
    """Without `possible_agents`: keep spare seats for new agents, even if random play shows none arriving."""
    split_tuples: bool = True
    """Play a Gymnasium env whose Tuple spaces have a part for each agent as several agents, and not as one."""

    def describe(self) -> str:
        """The env with its arguments."""
        arguments = ", ".join(f"{key}={value!r}" for key, value in sorted(self.kwargs.items()))
        return f"{self.id} ({arguments})" if arguments else self.id
