"""Tests that any algorithm should pass, marl's own or yours."""

from marl.testing.contract import LearnerContract, MemoryContract, TeamLearnerContract, TeamMemoryContract

__all__ = ["LearnerContract", "MemoryContract", "TeamLearnerContract", "TeamMemoryContract"]
