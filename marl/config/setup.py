"""Builds what a config asks for (the game, fixed players and vector spec), and describes that setup."""

from marl.arrays import derive_seed
from marl.config.contests import searchers
from marl.config.offline import recorded_game, seated_trajectories
from marl.config.settings import Config
from marl.env.spec import GameSpec
from marl.errors import MarlError, listed
from marl.learners.base import LearnerSettings
from marl.learners.memory import state_bytes
from marl.learners.registry import load_algorithm
from marl.matches.players import find_player
from marl.networks.settings import NetworkSettings
from marl.policies.mapping import Mapping
from marl.policies.player_spec import CONSOLE, PlayerSpec
from marl.probing.inspection import inspect_env
from marl.probing.teams import form_teams
from marl.recordings.files import Recording
from marl.replay.buffer import TrajectoryBuffer
from marl.selfplay.schedules import load_schedule
from marl.vector.spec import VectorSpec

_MAIN_SETTINGS = ("discount", "learning_rate", "batch_size", "replay_steps", "update_every", "rollout_steps", "epochs")


def teamed_game(config: Config) -> GameSpec:
    """The spec of the config's env, with its teams formed."""
    decentralized = load_algorithm(config.learner.algo).teams == "decentralized"
    if config.data.path and not config.env.id:
        return recorded_game(Recording(config.data.path), config.env)
    game = inspect_env(config.env, config.pipeline.wrappers, config.game, config.minutes)
    return form_teams(game, config.mapping.teams, config.mapping.team_sees, decentralized)


def stage_game(config: Config, game: GameSpec, stage: int) -> GameSpec:
    """The spec of the env in a stage of the curriculum. `game` is that of the run's own, which it must be like."""
    if (staged := config.at_stage(stage)).env == config.env:
        return game
    own = teamed_game(staged)
    if list(own.seats.items()) != list(game.seats.items()):
        raise MarlError(
            f"the stages of a curriculum need the same agents and spaces, and those of {staged.env.describe()} are not "
            f"those of {config.env.describe()}. Pad the observations, and let agents that are not needed stay out."
        )
    return own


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
        is_searched=bool(searchers(config, fixed.values())),
        keeps_raw=any(player.is_scripted for player in fixed.values()),
        is_offline=bool(config.data.path),
    )


def history(config: Config) -> int:
    """How many observations of each seat the learners need kept."""
    if config.data.path:
        return max(sum(map(len, seat)) for seat in seated_trajectories(config).values())
    return max(load_algorithm(own.algo).history(own, config.env.copies) for own in config.learners)


def memory_needed(config: Config, spec: VectorSpec) -> int:
    """The bytes of experience that the run will hold."""
    networks = [own.network for own in config.policies.values()] or [config.network]
    states = max(sum(state_bytes(view, network) for view in spec.views) for network in networks)
    return TrajectoryBuffer.bytes_needed(spec, length := history(config)) + spec.copies * length * states


def describe(config: Config, spec: VectorSpec, mapping: Mapping, on_ray: bool = False) -> dict[str, str]:
    """The run's setup as text, by topic. The last topics list the settings that came from each source."""
    game, selfplay = spec.game, config.selfplay
    alike: dict[str, list[str]] = {}
    for agent, spaces in game.seats.items():
        alike.setdefault(spaces.describe(), []).append(agent)
    owners = {f"{name}: ": f"policies.{name}." for name in config.policies} or {"": ""}
    policies = list(zip(owners.items(), config.policies.values() or [config.of_policy("")], strict=True))
    stages = [f"{config.at_stage(n).env.kwargs} until {stage.until}" for n, stage in enumerate(config.curriculum)]
    grids = dict.fromkeys(text for view in spec.views for text in view.describe_grids())
    schedule = load_schedule(selfplay.schedule)
    share = 1 if schedule and schedule.solves else 1 - selfplay.latest_share
    pool = f", {share:.0%} of episodes against a pool of {selfplay.pool_size}" if schedule else ""
    has_one_live_seat = len({agent for agent, name in mapping.pairs if name in mapping.policies}) < 2
    rivals = "none" if has_one_live_seat else selfplay.schedule + pool
    rollout_workers = f"rollout workers{' on Ray' * on_ray} {max(config.workers, 1)}"
    workers = rollout_workers if on_ray or config.workers_act else f"env workers {config.workers}"
    env, data = f"{config.env.describe()}, {game.stepping}, {config.env.copies} copies", config.data
    if data.path:
        env, workers, rivals = config.env.describe() or "not named", "no workers", "none"
    recorded = f"{data.episodes:,} episodes in {data.path}" + f", the turns of {listed(data.players)}" * bool(
        data.players
    )
    budgets = {
        f"{config.steps:,} {'updates' if data.path else 'env steps'}": config.steps,
        f"{config.minutes:g} minutes": config.minutes,
    }
    return {
        "env": env,
        **({"data": recorded} if data.path else {}),
        "game": game.description.describe(list(game.agent_spaces)),
        "agents": "; ".join(f"{listed(agents)}: {spaces}" for spaces, agents in alike.items()),
        **({"sight": sight} if (sight := game.description.describe_information()) else {}),
        **({"grids": "; ".join(grids)} if grids else {}),
        **({"notes": " ".join(game.notes)} if game.notes else {}),
        "pipeline": config.pipeline.describe(),
        "network": "\n".join(label + _describe_network(own.network, spec) for (label, _), own in policies),
        "learner": "\n".join(
            label + _describe_learner(config, own.learner, f"{prefix}learner.") for (label, prefix), own in policies
        ),
        **({"stages": "; ".join(stages)} if stages else {}),
        "replay": f"{memory_needed(config, spec) / 1e6:,.0f} MB when full",
        "mapping": mapping.describe(),
        **({"teams": "; ".join(f"{team}: {listed(own)}" for team, own in game.teams.items())} if game.teams else {}),
        "selfplay": f"against {selfplay.opponent}" if selfplay.opponent else rivals,
        "machine": f"{config.device}, {workers}, torch threads {config.threads}",
        "budget": " or ".join(text for text, is_set in budgets.items() if is_set) + f", seed {config.seed}",
        **({"goal": config.stop_at} if config.stop_at else {}),
        **{source: ", ".join(keys) for source in ("user", "preset", "picked") if (keys := config.keys_from(source))},
    }


def _describe_network(network: NetworkSettings, spec: VectorSpec) -> str:
    kinds = {shown.kind for view in spec.views for shown in view.inputs}
    parts = {
        network.encoder: network.encoder,
        f"{network.keypoints} keypoints": "points" in kinds,
        f"convolutions {[list(layer) for layer in network.filters]}": network.filters and kinds & {"picture", "board"},
        "attention": network.attention,
        f"memory {network.memory_size}": network.memory,
        f"dense {network.layers}": True,
    }
    return " > ".join(part for part, is_used in parts.items() if is_used)


def _describe_learner(config: Config, settings: LearnerSettings, prefix: str) -> str:
    """The algorithm, its main settings, and any that the user gave. Those that were picked have a star."""
    values, given, picked = settings.model_dump(mode="json"), config.keys_from("user"), config.keys_from("picked")
    shown = [key for key in values if key != "algo" and (key in _MAIN_SETTINGS or prefix + key in given)]
    return f"{settings.algo}: " + ", ".join(f"{key}={values[key]}{'*' * (prefix + key in picked)}" for key in shown)
