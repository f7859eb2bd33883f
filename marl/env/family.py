"""What a family of envs, such as Atari, knows and does beyond the PettingZoo API."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from marl.env.description import Description
from marl.env.games import AgentStep, Game
from marl.pipeline.settings import PipelineSettings

if TYPE_CHECKING:
    from marl.env.spec import GameSpec


class Referee(Protocol):
    """Scores one episode of a game whose rewards do not tell who wins."""

    @property
    def scores(self) -> list[float]:
        """Each agent's score now."""

    @property
    def is_over(self) -> bool:
        """Whether the game is decided or stalled for good, though the env would go on."""

    @property
    def forfeiter(self) -> int | None:
        """The side that has lost by stalling, if one has."""

    def with_true_rewards(self, agent_steps: list[AgentStep]) -> list[AgentStep]:
        """An env step, with any rewards that the env is known to get wrong put right."""

    def watch(self, agent_steps: list[AgentStep]) -> None:
        """Follow one env step."""


@dataclass(frozen=True)
class Family:
    """The one interface through which general code treats a family specially. The defaults suit an ordinary env."""

    description: Description | None = None
    """The game's kind and sides, if the family knows them."""
    has_fast_path: bool = False
    """Whether `new_game` drives the game directly. Its agents then share one screen, and it can be saved whole."""
    has_console: bool = False
    """Whether the game has a computer player of its own, for all agents but the first."""
    has_lives: bool = False
    has_sticky_actions: bool = False
    """Whether the env makes actions stick by itself."""
    has_long_games: bool = False
    """Whether a game takes seconds to play and says much, so that few are played, and rough ones are stopped early."""
    draws_cut_games: bool = False
    """Whether a game that reaches a limit on its length has no winner."""
    match_stickiness: float | None = None
    """The sticky actions that vary the games of a match, where seeds do not."""
    joystick_codes: tuple[int, ...] = ()
    """The joystick's position for each action, if a person plays in real time."""
    frame_rate: float | None = None
    copy_bytes: int = 10**4
    """The least memory that an env copy takes."""

    def new_game(self, pipeline: PipelineSettings, *, gray: bool, console: bool) -> Game:
        """A new copy on the fast path. `gray` says that nobody needs its screen in colour."""
        raise NotImplementedError

    def referee(self, game: Game) -> Referee | None:
        """The referee for the episode that `game` has just begun; None where returns decide."""
        return None

    def default_pipeline(self, game: GameSpec, given: dict[str, Any], tries_sprites: bool) -> dict[str, Any]:
        """Pipeline settings that suit the family, which override the defaults for its spaces."""
        return {}
