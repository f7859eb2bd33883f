"""The tests that every learner must pass: it learns, respects masks, repeats from a seed and survives saving."""

from pathlib import Path
from typing import Any, ClassVar

import torch

from marl.matches.evaluation import evaluate
from marl.matches.players import load
from marl.policies.lineup import Lineup
from marl.runs.run import resume, train
from marl.store.run_folder import RunFolder
from marl.testing.lock import FadingLock, Lock, TeamFadingLock, TeamLock
from marl.training.checkpoints import Saved
from marl.training.trainer import Trainer

_SHORT_RUN = 400


class LearnerContract:
    """Tests of one algorithm. Subclass this in a pytest file, and set `algo`.

    ```python
    class TestMine(marl.testing.LearnerContract):
        algo = "my_algo.py:Mine"
    ```
    """

    algo: ClassVar[Any]
    """What `--algo` takes, or the learner class."""
    settings: ClassVar[dict[str, Any]] = {}
    """Any settings that the algorithm needs, by dotted key."""
    steps: ClassVar[int] = 4000
    """The env steps in which the algorithm must learn."""
    _env: ClassVar[Any] = Lock

    def test_learns_a_small_env(self, tmp_path: Path) -> None:
        """The saved policy opens the lock every time."""
        run = train(self._env, out=tmp_path / "run", quiet=True, **self._options(steps=self.steps))
        mean = evaluate(run, episodes=100, workers=0).returns["agent_0"].mean
        assert mean == 1, f"the lock opened in {mean:.0%} of episodes"

    def test_respects_masks(self) -> None:
        """The lock raises on a masked action: in exploring, and in play that has not yet learned."""
        lineup, env = self._train_briefly(seed=0), self._env()
        for episode in range(30):
            player, (observation, info), is_over = lineup.player(), env.reset(seed=episode), False
            while not is_over:
                action = player.act(observation, info)
                assert observation["action_mask"][action], "the policy chose a masked action"
                observation, _, is_over, _, info = env.step(action)

    def test_repeats_from_a_seed(self) -> None:
        """One seed gives the same weights bit for bit, and another does not."""
        first, again, other = (self._train_briefly(seed) for seed in (1, 1, 2))
        assert _have_equal_weights(first, again), "one seed gave two results"
        assert not _have_equal_weights(first, other), "two seeds gave one result"

    def test_survives_save_and_load(self, tmp_path: Path) -> None:
        """The policy file has the trained weights, a checkpoint restores the learner, and training goes on."""
        run = train(self._env, out=tmp_path / "run", quiet=True, **self._options(steps=_SHORT_RUN))
        assert _have_equal_weights(load(run), self._train_briefly(seed=0)), "the policy file has other weights"

        folder = RunFolder(run.path)
        saved = Saved.latest(folder)
        with Trainer(folder.config) as fresh, Trainer.of(fresh.config, fresh.game, 0, saved) as restored:
            assert _have_equal_weights(restored.lineup(), load(run)), "`restore` did not bring back the weights"
            assert restored.updates == run.updates, "`restore` did not bring back the count of updates"

        resumed = resume(run, steps=2 * _SHORT_RUN, quiet=True)
        assert sum(resumed.updates.values()) > sum(run.updates.values()) > 0, "the learner made no updates"

    def _options(self, **options: Any) -> dict[str, Any]:
        settings = {"evaluation.games": 0} | self.settings
        return {"algo": type(self).algo, "workers": 0, "threads": 1, "device": "cpu", "set": settings} | options

    def _train_briefly(self, seed: int) -> Lineup:
        with Trainer(self._env, **self._options(steps=_SHORT_RUN, seed=seed)) as trainer:
            while not trainer.is_done:
                trainer.step()
            return trainer.lineup()


class TeamLearnerContract(LearnerContract):
    """Tests of an algorithm for teams, on a game of two agents who must coordinate and have different masks."""

    _env: ClassVar[Any] = TeamLock

    def test_respects_masks(self) -> None:
        """The lock raises on either member's masked action: in exploring, and in play that has not yet learned."""
        lineup, env = self._train_briefly(seed=0), self._env()
        for episode in range(30):
            team, (observations, infos) = lineup.team(), env.reset(seed=episode)
            while env.agents:
                observations, *_, infos = env.step(team.act(observations, infos))


class MemoryContract(LearnerContract):
    """Tests of an algorithm with `network.memory`, on a lock whose digit is gone by the time that it is asked for."""

    _env: ClassVar[Any] = FadingLock

    def _options(self, **options: Any) -> dict[str, Any]:
        usual = super()._options(**options)
        return usual | {"set": {"network.memory": True} | usual["set"]}


class TeamMemoryContract(MemoryContract, TeamLearnerContract):
    """Tests of an algorithm for teams with `network.memory`, in which each member has its own digit to remember."""

    _env = TeamFadingLock


def _have_equal_weights(a: Lineup, b: Lineup) -> bool:
    ours, theirs = (torch.nn.ModuleDict(lineup.networks).state_dict() for lineup in (a, b))
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)
