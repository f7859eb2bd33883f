"""Two players head to head."""

from dataclasses import dataclass, replace
from statistics import fmean

from pydantic import Field, NonNegativeInt

from marl.arrays import derive_seed
from marl.env.catalog import EnvName, read_env
from marl.env.copies import Episode
from marl.env.settings import EnvSettings, PipelineSettings
from marl.env.spec import inspect_env
from marl.env.usual import ATARI_STICKINESS, usual_pipeline
from marl.errors import MarlError
from marl.matches import scoring
from marl.matches.episodes import Conditions, PlayOptions, play_episodes
from marl.policies.entrants import CONSOLE, Entrant, PlayerName, name_player
from marl.settings import PositiveCount
from marl.store import code


@dataclass(frozen=True)
class Tally:
    """Games from A's side. A draw counts half in `score`, and `interval` is its 95% interval."""

    games: int
    wins: int
    draws: int
    losses: int
    score: float
    interval: tuple[float, float]
    mean_margin: float

    @staticmethod
    def of(games: list[tuple[Episode, int]]) -> "Tally":
        """Count games, each with the agent that A played."""
        results = [scoring.result(*game) for game in games]
        return Tally(
            games=len(games),
            wins=results.count(scoring.WIN),
            draws=results.count(scoring.DRAW),
            losses=results.count(scoring.LOSS),
            score=fmean(results),
            interval=scoring.score_interval(fmean(results), len(games)),
            mean_margin=fmean(scoring.margin(*game) for game in games),
        )


@dataclass(frozen=True)
class MatchResult(Tally):
    """The whole match, from A's side."""

    a: str
    b: str
    env: str
    distinct_games: int
    """Different sequences of play. If there are few, the games say less than their number suggests."""
    capped: int
    """Atari games that reached the cap, and so were drawn."""
    forfeits: dict[str, int]
    """Games that `a` and `b` each lost by refusing to serve."""
    by_seat: dict[str, Tally]
    """By the agent that A played."""


class _Options(PlayOptions):
    games: PositiveCount
    sticky_actions: float | None = Field(None, ge=0, lt=1)
    openings: NonNegativeInt


def match(
    a: PlayerName,
    b: PlayerName,
    *,
    env: EnvName | None = None,
    games: int = 20,
    seed: int = 0,
    sticky_actions: float | None = None,
    openings: int = 0,
    max_steps: int | str | None = None,
    workers: int | None = None,
    trust: bool = False,
) -> MatchResult:
    """Play `a` against `b`. A takes each side in turn, and B all the other seats.

    Args:
        a: A run folder, `RUN@STEP`, `RUN#policy`, a policy file, `random`, `console`, or a scripted function.
        b: The same.
        env: The env to play. By default, that of the first trained player.
        games: Games in all.
        seed: Every game gets its own randomness from it.
        sticky_actions: By default 0.25 in Atari games, and as in training elsewhere.
        openings: Env steps at the start of each game that are played at random.
        max_steps: Env steps after which a game is stopped. By default, 27,000.
        workers: Processes that step the envs. By default, one for each core.
        trust: Import any code that the players name.
    """
    options = _Options.of(
        games=games, seed=seed, sticky_actions=sticky_actions, openings=openings, max_steps=max_steps, workers=workers
    )
    with code.trusting(trust):
        first, second = Entrant.find(name_player(a)), Entrant.find(name_player(b))
        conditions = _conditions(first, second, env, options)
        played = play_match(conditions, first, second, options.games)
    agents = conditions.game.agents
    by_seat = {
        agents[seat]: Tally.of([game for game in played if game[1] == seat])
        for seat in sorted({seat for _, seat in played})
    }
    forfeited = [
        scoring.result(episode, seat) == scoring.LOSS for episode, seat in played if episode.forfeiter is not None
    ]
    return MatchResult(
        **vars(Tally.of(played)),
        a=first.name,
        b=second.name,
        env=conditions.game.env.id,
        distinct_games=len({episode.fingerprint for episode, _ in played}),
        capped=sum(episode.capped for episode, _ in played),
        forfeits={"a": forfeited.count(True), "b": forfeited.count(False)},
        by_seat=by_seat,
    )


def play_match(conditions: Conditions, a: Entrant, b: Entrant, games: int) -> list[tuple[Episode, int]]:
    """The episodes of a match, each with the agent that A played."""
    game = conditions.game
    if len(game.agents) < 2:
        raise MarlError(f"{game.env.id} has one agent, so there can be no match. Use `marl eval`.")
    if a.name == b.name == CONSOLE:
        raise MarlError("`console` cannot play itself.")
    seats = sorted(set(game.sides))
    if CONSOLE in (a.name, b.name):
        seats = [seat for seat in seats if (game.agents[seat] in game.console_agents()) == (a.name == CONSOLE)]
    played = []
    for turn, seat in enumerate(seats[:games]):
        own = seats if a.name == CONSOLE else [seat]
        cast = [a if side in own else b for side in game.sides]
        reseeded = replace(conditions, seed=derive_seed(conditions.seed, "seat", seat))
        played += [(episode, seat) for episode in play_episodes(reseeded, cast, len(range(turn, games, len(seats))))]
    return played


def _conditions(a: Entrant, b: Entrant, env: EnvName | None, options: _Options) -> Conditions:
    lineup = a.lineup or b.lineup
    named = EnvSettings(**read_env(env)) if env else None
    if not named and a.lineup and b.lineup and _rules(a.lineup.env) != _rules(b.lineup.env):
        raise MarlError(
            f"{a.name} plays {_rules(a.lineup.env)}, and {b.name} plays {_rules(b.lineup.env)}. Choose with --env."
        )
    if lineup and (not named or (named.id == lineup.env.id and not named.kwargs)):
        settings = lineup.env.model_copy(update={"fast_path": True})
    elif named:
        settings = named
    else:
        raise MarlError("neither player was trained on an env, so name one with --env.")
    game = inspect_env(settings, lineup.pipeline.wrappers if lineup else [])
    pipeline = lineup.pipeline if lineup else PipelineSettings(**usual_pipeline(game, {}))
    stickiness = options.sticky_actions
    if stickiness is None:  # Most cartridges ignore the seed, so without this two greedy players replay one game.
        stickiness = ATARI_STICKINESS if game.cartridge and not game.turn_based else pipeline.sticky_actions
    pipeline = pipeline.model_copy(update={"sticky_actions": stickiness})
    return Conditions(game, pipeline, options.seed, options.workers, options.max_steps, options.openings)


def _rules(env: EnvSettings) -> str:
    """An env with its arguments, but for the length of its episodes."""
    return " ".join([env.id, *(f"{key}={value!r}" for key, value in sorted(env.kwargs.items()) if key != "max_cycles")])
