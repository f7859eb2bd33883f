"""Every setting of a run."""

from typing import Annotated, Any, Literal

import tomli_w
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, PrivateAttr, SerializeAsAny

from marl.config.goals import GoalText, Stage
from marl.env.description import GameSettings
from marl.env.settings import EnvSettings
from marl.errors import MarlError, choose
from marl.learners.base import LearnerSettings
from marl.learners.registry import load_algorithm
from marl.networks.settings import NetworkSettings
from marl.pipeline.settings import PipelineSettings
from marl.policies.mapping import MappingSettings
from marl.selfplay.settings import SelfPlaySettings
from marl.settings import Count, PositiveCount, Settings, Share, parse
from marl.store.migrations import FORMATS

type Source = Literal["default", "picked", "preset", "user"]


class EvaluationSettings(Settings):
    """Evaluation games, played in a worker during training and at its end. They do not affect training."""

    opponents: list[str] = []
    """Players to measure strength against. With none, the policies' own return is measured."""
    games: NonNegativeInt = 8
    """Games against each opponent; 0 turns evaluation off. In Atari the default is 4."""
    max_steps: Count = 0
    """Env steps after which an evaluation game is stopped, and goes to whoever leads. 0 means 1,000 in Atari, and
    elsewhere 1,000 or twice the longest episode that has ended in training."""
    every_seconds: float = Field(10.0, ge=0)
    """The least time between evaluations."""
    time_share: float = Field(0.05, gt=0, le=1)
    """The share of one core that evaluation may take. Slow evaluations come less often."""
    epsilon: Share = 0.0
    """The chance of a random action when the policies' own return is measured."""


class DataSettings(Settings):
    """[Recorded play](recordings.md) to learn from. No env is then stepped, and a step of the run is one update."""

    path: str = ""
    """The recording's folder, or one of its files; empty to learn by playing."""
    players: list[str] = []
    """The players whose turns are learned from, as in `["you"]`; empty for all."""
    episodes: Count = 0
    """How many episodes are used, from the first; 0 for all. A run keeps the number, so later ones do not change it."""


class CheckpointSettings(Settings):
    """When the run is saved, besides at its end and on Ctrl-C."""

    every_seconds: float = Field(60.0, gt=0)
    """Time between checkpoints."""


def _read_device(text: str) -> str:
    kind, colon, index = text.partition(":")
    kind = choose("device", kind, ["cpu", "cuda"])
    if colon and not (kind == "cuda" and index.strip().isdecimal() and int(index) < 128):
        raise ValueError("Input should be cpu, cuda, or cuda:N with the number of a GPU")
    return f"cuda:{int(index)}" if colon else kind


class RunSettings(Settings):
    """Settings outside any section. Most have a flag of the same name."""

    seed: Count = 0
    """The source of all randomness."""
    steps: Count = 0
    """The budget in env steps; 0 for no limit."""
    minutes: float = Field(0.0, ge=0)
    """The budget in wall time from launch; 0 for no limit. With both budgets, the first to run out ends the run."""
    init: str = ""
    """A trained player whose weights the run starts from."""
    sample: bool | Literal["auto"] = "auto"
    """Whether the saved policies draw their actions as in training, or take the best. With `auto`, snapshots of policy
    gradients sample, and the final policies play whichever way is better."""
    device: Annotated[str, AfterValidator(_read_device)] = "cpu"
    """Where the networks are: `cpu`, `cuda` or `cuda:N`."""
    workers: NonNegativeInt = 0
    """Processes that step the env copies while this one learns; 0 steps them in this process. With `--ray`, they are
    rollout workers, which act too."""
    threads: PositiveInt = 1
    """Threads for torch."""
    record: bool = True
    """Capture an update's kernels once and rerun them, as a CUDA graph on a GPU. On a CPU the result is the same."""
    workers_act: bool = False
    """Make local workers rollout workers, as on Ray. It helps where acting is costly, but a resumed run then starts
    new episodes, and so differs from an unbroken one."""
    fragment_steps: PositiveInt = 16
    """The env steps of each copy that a rollout worker sends at once. PPO's fragments are its rollouts."""
    stop_at: GoalText = ""
    """A [goal](callbacks.md#stopping-at-a-goal) that ends the run early, as in `eval/score/random>=0.95`."""
    goal_episodes: PositiveCount = 100
    """The latest training episodes whose mean must reach a goal of `stop_at` or `curriculum`."""
    curriculum: list[Stage] = []
    """[Stages](schedules.md#curricula) that are played before `env.kwargs`, each with its `kwargs` and `until`."""
    callbacks: list[str] = []
    """[Callbacks](callbacks.md), as `file.py:Class`."""
    wandb: str = ""
    """The Weights & Biases project to log to, as `PROJECT` or `ENTITY/PROJECT`."""
    policies: dict[str, Any] = {}
    """The `learner` and `network` of each policy that has [its own](algorithms.md#a-learner-for-each-policy)."""


class PolicySettings(Settings):
    """The learner and the network of one policy."""

    learner: SerializeAsAny[LearnerSettings]
    network: NetworkSettings = NetworkSettings()


def dotted(config: dict[str, Any]) -> dict[str, Any]:
    """The settings of a nested table, keyed as `section.key`, or for a policy's own as `policies.NAME.section.key`."""
    sections = {f"{key}.": table for key, table in config.items() if isinstance(table, dict) and key != "policies"}
    for name, own in config.get("policies", {}).items():
        sections |= {f"policies.{name}.{key}.": table for key, table in own.items()}
    sections = {"": {key: value for key, value in config.items() if not isinstance(value, dict)}} | sections
    return {prefix + key: value for prefix, table in sections.items() for key, value in table.items()}


class Config(RunSettings):
    """A run's settings, with every choice made."""

    env: EnvSettings
    game: GameSettings = GameSettings()
    pipeline: PipelineSettings = PipelineSettings()
    network: NetworkSettings = NetworkSettings()
    learner: SerializeAsAny[LearnerSettings]
    mapping: MappingSettings = MappingSettings()
    selfplay: SelfPlaySettings = SelfPlaySettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    data: DataSettings = DataSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    policies: dict[str, PolicySettings] = {}
    """Empty, or else the whole settings of every trainable policy."""
    _sources: dict[str, Source] = PrivateAttr({})

    def of_policy(self, name: str) -> PolicySettings:
        """The learner and the network of a trainable policy."""
        return self.policies.get(name) or PolicySettings(learner=self.learner, network=self.network)

    @property
    def learners(self) -> list[LearnerSettings]:
        """The settings of the learners that are in use."""
        return [own.learner for own in self.policies.values()] or [self.learner]

    def at_stage(self, stage: int) -> Config:
        """These settings with the env of a stage of the curriculum. After the last, that is the run's own env."""
        kwargs = self.curriculum[stage].kwargs if stage < len(self.curriculum) else {}
        return self.model_copy(update={"env": self.env.model_copy(update={"kwargs": self.env.kwargs | kwargs})})

    def __repr__(self) -> str:
        return f"Config({self.env.describe()!r}, algo={self.learner.algo!r}, seed={self.seed})"

    def keys_from(self, source: Source) -> list[str]:
        """The dotted keys of the settings that came from `source`. A resumed run has no record of sources."""
        return [key for key in dotted(self.model_dump()) if self._sources.get(key, "default") == source]

    def to_toml(self) -> bytes:
        """The text of config.toml."""
        arguments = {f"env.kwargs.{key}": value for key, value in self.env.model_dump()["kwargs"].items()}
        arguments |= {"curriculum": self.model_dump()["curriculum"]}
        for key, value in (arguments | {"pipeline.wrappers": self.pipeline.model_dump()["wrappers"]}).items():
            try:
                tomli_w.dumps({key: value})
            except TypeError:
                raise MarlError(
                    f"{key} cannot be saved in TOML (got {value!r}). Set it inside a factory of your own."
                ) from None
        return tomli_w.dumps({"format": FORMATS["config"]} | self.model_dump(mode="json")).encode()

    @classmethod
    def of(cls, table: dict[str, Any], sources: dict[str, Source] | None = None) -> Config:
        """Validate a whole table of settings. The algorithm decides what the `learner` section holds."""
        policies = {
            name: parse(PolicySettings, _with_learner(own, f"policies.{name}."), f"policies.{name}")
            for name, own in table.get("policies", {}).items()
        }
        config = parse(cls, _with_learner(table) | {"policies": policies})
        config._sources = sources or {}
        return config


def _with_learner(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    learner = table.get("learner", {})
    return table | {"learner": parse(load_algorithm(learner.get("algo", "")).Settings, learner, f"{prefix}learner")}
