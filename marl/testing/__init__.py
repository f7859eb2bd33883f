"""Tests that any algorithm should pass, marl's own or yours."""

from marl.testing.contract import LearnerContract, TeamLearnerContract

__all__ = ["LearnerContract", "TeamLearnerContract"]
