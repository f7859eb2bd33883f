"""A run's settings while they are being resolved, each with its source."""

from typing import Any

from marl.assignments import merged
from marl.config.settings import Source, dotted

type SettingsTable = dict[str, Any]


class Draft:
    """The values set so far, not yet validated. `draft["learner.algo"]` is one of them, or None if it is unset."""

    def __init__(self) -> None:
        self.table: SettingsTable = {}
        self.sources: dict[str, Source] = {}  # By dotted key. An unset setting keeps its default.

    def __getitem__(self, key: str) -> Any:
        return dotted(self.table).get(key)

    def is_given(self, key: str) -> bool:
        """Whether a preset or the user set the setting."""
        return self.sources.get(key) in ("preset", "user")

    def section(self, name: str) -> SettingsTable:
        """A copy of the values set so far in a section."""
        return dict(self.table.get(name, {}))

    def override(self, source: Source, table: SettingsTable) -> None:
        """Set values over those already set."""
        self.table = merged(self.table, table)
        self.sources |= dict.fromkeys(dotted(table), source)

    def pick(self, table: SettingsTable) -> None:
        """Set only the values that are still unset."""
        self.table = merged(table, self.table)
        self.sources |= dict.fromkeys(dotted(table).keys() - self.sources.keys(), "picked")

    def spell_out(self, section: str, values: SettingsTable) -> None:
        """Replace values with their full form, such as teams with every member named. Unset ones count as picked."""
        self.pick({section: values})
        self.table[section] = self.section(section) | values

    def drop(self, section: str, *keys: str) -> None:
        """Unset some of a section's settings."""
        self.table[section] = {key: value for key, value in self.section(section).items() if key not in keys}
        self.sources = {key: self.sources[key] for key in dotted(self.table)}
