"""Builds what a config asks for (the game, fixed players and vector spec), and describes that setup."""

from marl.arrays import derive_seed
from marl.config.settings import Config
from marl.env.spec import GameSpec
from marl.errors import listed
from marl.learners.memory import state_bytes
from marl.learners.registry import load_algorithm
from marl.matches.players import find_player
from marl.policies.mapping import Mapping
from marl.policies.player_spec import CONSOLE, PlayerSpec
from marl.probing.inspection import inspect_env
from marl.probing.teams import form_teams
from marl.replay.buffer import TrajectoryBuffer
from marl.selfplay.schedules import load_schedule
from marl.vector.spec import VectorSpec


def teamed_game(config: Config) -> GameSpec:
    """The spec of the config's env, with its teams formed."""
    decentralized = load_algorithm(config.learner.algo).teams == "decentralized"
    game = inspect_env(config.env, config.pipeline.wrappers, config.game, config.minutes)
    return form_teams(game, config.mapping.teams, config.mapping.team_sees, decentralized)


def fixed_players(config: Config, mapping: Mapping) -> dict[str, PlayerSpec]:
    """The players that take part in training without learning, by the names that the matchmaker knows."""
    opponent = {config.selfplay.opponent: config.selfplay.opponent} if config.selfplay.opponent else {}
    return {name: find_player(player) for name, player in (mapping.players | opponent).items()}


def training_spec(
    config: Config, game: GameSpec, mapping: Mapping, fixed: dict[str, PlayerSpec], step: int = 0
) -> VectorSpec:
    """The vector spec for envs that start at `step`. Their seeds depend on it, so that no episode is played twice."""
    views = game.views(config.pipeline)
    if config.pipeline.bins and not (config.mapping.rotate or config.mapping.function):
        unbinned = game.views(config.pipeline.model_copy(update={"bins": 0, "actions": "auto"}))
        is_scripted = [name in fixed and fixed[name].is_scripted for name in mapping.names(0)]
        views = [raw if scripted else view for view, raw, scripted in zip(views, unbinned, is_scripted, strict=True)]
    return VectorSpec(
        game,
        config.pipeline,
        views,
        copies=config.env.copies,
        seed=derive_seed(config.seed, "training", step),
        episode_steps=config.env.episode_steps,
        console=any(player.name == CONSOLE for player in fixed.values()),
        keeps_raw=any(player.is_scripted for player in fixed.values()),
    )


def history(config: Config) -> int:
    """How many observations of each seat the learners need kept."""
    return load_algorithm(config.learner.algo).history(config.learner, config.env.copies)


def memory_needed(config: Config, spec: VectorSpec) -> int:
    """The bytes of experience that the run will hold."""
    states = spec.copies * history(config) * sum(state_bytes(view, config.network) for view in spec.views)
    return TrajectoryBuffer.bytes_needed(spec, history(config)) + states


def describe(config: Config, spec: VectorSpec, mapping: Mapping, on_ray: bool = False) -> dict[str, str]:
    """The run's setup as text, by topic. The last topics list the settings that came from each source."""
    game, network, selfplay = spec.game, config.network, config.selfplay
    alike: dict[str, list[str]] = {}
    for agent, spaces in game.seats.items():
        alike.setdefault(spaces.describe(), []).append(agent)
    kinds = {shown.kind for view in spec.views for shown in view.inputs}
    parts = {
        network.encoder: network.encoder,
        f"{network.keypoints} keypoints": "points" in kinds,
        f"convolutions {[list(layer) for layer in network.filters]}": network.filters and kinds & {"picture", "board"},
        "attention": network.attention,
        f"GRU {network.memory_size}": network.memory,
        f"dense {network.layers}": True,
    }
    grids = dict.fromkeys(text for view in spec.views for text in view.describe_grids())
    learner = config.learner.model_dump(exclude={"algo"})
    schedule = load_schedule(selfplay.schedule)
    share = 1 if schedule and schedule.solves else 1 - selfplay.latest_share
    pool = f", {share:.0%} of episodes against a pool of {selfplay.pool_size}" if schedule else ""
    has_one_live_seat = len({agent for agent, name in mapping.pairs if name in mapping.policies}) < 2
    rivals = "none" if has_one_live_seat else selfplay.schedule + pool
    rollout_workers = f"rollout workers{' on Ray' * on_ray} {max(config.workers, 1)}"
    workers = rollout_workers if on_ray or config.workers_act else f"env workers {config.workers}"
    budgets = {f"{config.steps:,} env steps": config.steps, f"{config.minutes:g} minutes": config.minutes}
    return {
        "env": f"{config.env.describe()}, {game.stepping}, {config.env.copies} copies",
        "game": game.description.describe(list(game.agent_spaces)),
        "agents": "; ".join(f"{listed(agents)}: {spaces}" for spaces, agents in alike.items()),
        **({"grids": "; ".join(grids)} if grids else {}),
        **({"notes": " ".join(game.notes)} if game.notes else {}),
        "pipeline": config.pipeline.describe(),
        "network": " > ".join(part for part, is_used in parts.items() if is_used),
        "learner": f"{config.learner.algo}: " + ", ".join(f"{key}={value}" for key, value in learner.items()),
        "replay": f"{memory_needed(config, spec) / 1e6:,.0f} MB when full",
        "mapping": mapping.describe(),
        **({"teams": "; ".join(f"{team}: {listed(own)}" for team, own in game.teams.items())} if game.teams else {}),
        "selfplay": f"against {selfplay.opponent}" if selfplay.opponent else rivals,
        "machine": f"{config.device}, {workers}, torch threads {config.threads}",
        "budget": " or ".join(text for text, is_set in budgets.items() if is_set) + f", seed {config.seed}",
        **{source: ", ".join(keys) for source in ("user", "preset", "picked") if (keys := config.keys_from(source))},
    }
