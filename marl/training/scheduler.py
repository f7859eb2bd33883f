"""Keeps a learner's scheduled settings at the values that the clock calls for."""

import sys

from marl.learners.base import Clock, LearnerSettings

_NEVER_CAPTURED = {"learning_rate", "epsilon_start"}


class Scheduler:
    """Owns the copy of the settings that one learner reads, and changes it in place."""

    def __init__(self, settings: LearnerSettings, clock: Clock) -> None:
        self._schedules, self._clock, self._revision = settings.schedules, clock, 0
        self.settings = settings.model_copy()
        if epsilon := self._schedules.get("epsilon_start"):  # It takes the place of the usual fall, which never begins.
            vars(self.settings).update(epsilon_steps=sys.maxsize, epsilon_end=epsilon.values[-1], epsilon_high=0.0)
        self.update()

    def update(self) -> None:
        """Set each scheduled setting for the clock's step."""
        current = vars(self.settings)
        for key, schedule in self._schedules.items():
            value = schedule.at(self._clock.step, self._clock.progress)
            value = round(value) if type(self.settings).model_fields[key].annotation is int else value
            self._revision += value != current[key] and key not in _NEVER_CAPTURED
            current[key] = value

    def revision(self) -> int:
        """How often a setting has changed that a captured update may hold as a constant."""
        return self._revision

    def metrics(self) -> dict[str, float]:
        """The current value of each scheduled setting."""
        return {key: getattr(self.settings, key) for key in self._schedules}
