"""Brings a trainer's parts back from a checkpoint, and says where that cannot be exact."""

from functools import cache
from pathlib import Path
from typing import Any

from marl.config.settings import Config, dotted
from marl.errors import DamagedFileError, MarlError
from marl.policies.lineup import Lineup
from marl.policies.player_spec import PlayerSpec
from marl.replay.buffer import TrajectoryBuffer
from marl.rollouts.runner import UnderWay
from marl.store.origin import with_texts
from marl.training.checkpoints import Saved
from marl.training.periods import Periods
from marl.training.policy_set import PolicySet
from marl.vector.sub_env import LONGEST_JOURNAL

_BEGINNING: dict[str, Any] = {
    "step": 0,
    "progress": 0.0,
    "seconds": 0.0,
    "agent_steps": 0,
    "transitions": {},
    "experience": None,
    "curriculum": {"stage": 0, "began": 0, "values": {}},
}


def experience_settings(config: Config) -> dict[str, Any]:
    """The settings that a saved buffer and saved envs depend on, and that a user may have edited since."""
    sections = {"env", "pipeline", "learner", "mapping", "selfplay", "policies", "data"}
    return config.model_dump(mode="json", include=sections)


class Restoration:
    """What a launch starts from. With nothing `saved`, that is the beginning."""

    def __init__(self, saved: Saved | None, config: Config, workers_act: bool) -> None:
        self._saved, self._config = saved, config
        self._notes = list(saved.notes) if saved else []
        self.state: dict[str, Any] = _BEGINNING | (saved.state if saved else {})
        experience: Any = self.state["experience"]
        self._experience = experience if experience and self._fits(experience["settings"]) else None
        self.envs = self._experience["envs"] if self._experience and not workers_act else None
        self.envs_began: int = experience["envs_began"] if self.envs else self.state["step"]

    def restore(self, policy_set: PolicySet, buffer: TrajectoryBuffer, periods: Periods) -> UnderWay | None:
        """Restore the learners, the pool and the buffer. Returns the episodes that were being played."""
        saved, state, experience, under_way = self._saved, self.state, self._experience, None
        if not saved:
            return None
        if state["learners"].keys() != policy_set.learners.keys():
            raise MarlError(f"the mapping has other policies than the checkpoint: {', '.join(state['learners'])}.")

        @cache
        def read_snapshot(name: str) -> PlayerSpec | None:
            try:
                return PlayerSpec(name, Lineup.read(saved.folder.snapshot(name)).to(self._config.device))
            except DamagedFileError as error:
                self._notes.append(f"{error} It leaves the pool.")
                return None

        policy_set.pool.restore(state["pool"], read_snapshot)
        policy_set.matchmaker.episodes, (periods.taken, periods.newest) = state["episodes"], state["periods"]
        policy_set.matchmaker.longest_episode = state["longest_episode"]
        if experience:
            for piece in saved.pieces():
                buffer.insert(piece)
            buffer.restore(experience["buffer"])
            policy_set.matchmaker.restore(experience["matchmaker"], read_snapshot)
            for name, rows in experience["seat_states"].items():
                buffer.seat_state(name, rows.shape[1:], rows.dtype)[:] = rows
        if experience and self.envs:
            seated = [*map(policy_set.matchmaker.seated, range(self._config.env.copies))]
            under_way = UnderWay(seated, experience["acting"])
        for name, learner in policy_set.learners.items():
            learner.restore(state["learners"][name])
            if saved.newer and name in saved.newer.networks:
                learner.start_from(saved.newer.networks[name])
        return under_way

    def notes(self, begun_anew: int) -> list[str]:
        """What the user should know, given how many env copies could not be brought back."""
        if not self._saved or (self._experience and not begun_anew):
            return self._notes
        if self._config.data.path:
            note = "There is no saved replay that fits, so the recording is read again."
        elif not self._experience:
            note = "There is no saved replay that fits, so it fills anew and the envs start new episodes."
        elif self._experience["envs"] is None:
            note = "The run was saved in the middle of a step that failed, so the envs start new episodes."
        elif not self.envs:
            note = "Envs on rollout workers are neither saved nor brought back, so they start new episodes."
        else:
            note = (
                f"{begun_anew} of {self._config.env.copies} env copies start new episodes, so the run will differ from "
                f"an unbroken one: the env does not repeat from its seed, or an episode was over {LONGEST_JOURNAL:,} "
                "steps long."
            )
        return [*self._notes, note]

    def _fits(self, then: dict[str, Any]) -> bool:
        """Settings that an earlier release lacked are ignored, as are precision, `info` or the folders of files."""
        now = dotted(experience_settings(self._config))
        return all(
            _without_folders(now.get(key)) == _without_folders(value)
            for key, value in dotted(then).items()
            if not key.endswith(("learner.precision", "env.info"))
        )


def _without_folders(value: Any) -> Any:
    return with_texts(lambda text: Path(text).name if Path(text).is_absolute() else text, value)
