"""Copies of an env in the middle of a game.

`copy.deepcopy` will not do. PettingZoo's envs pickle as their arguments, so it silently gives a fresh board, and a
copied generator would know all of the real env's future draws.
"""

import random
from collections import deque
from collections.abc import Callable
from copy import deepcopy
from enum import Enum
from functools import cache, partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, Self

import gymnasium
import numpy as np
from pettingzoo import AECEnv

from marl.env.generators import GlobalGenerators

_CONSTANT = (NoneType, int, float, complex, str, bytes, range, frozenset, type, np.number, np.bool_, np.str_, np.dtype)
_SHARED = (*_CONSTANT, Enum, FunctionType, ModuleType, gymnasium.Space)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_shared_types: set[type] = {NoneType, bool, int, float, str}
"""The types seen so far whose values a copy shares with the original."""


class Chance:
    """The draws of a search. Copies get its generators, which within `with` stand in for the global ones too."""

    def __init__(self, seed: int) -> None:
        self._bits = np.random.PCG64([seed, 2])  # Not the stream that an env makes from this seed.
        self._globals = GlobalGenerators(seed, self._bits)
        self._generator, self._legacy = np.random.Generator(self._bits), np.random.RandomState(self._bits)
        self._bits_state, self._python_twin = self._bits.state, random.Random(seed)

    def stand_in(self, generator: Any) -> Any:
        """What a copy gets in place of one of the env's generators."""
        if isinstance(generator, random.Random):
            return random  # The module has the methods of its class.
        return self._generator if isinstance(generator, np.random.Generator) else self._legacy

    def has_drawn(self) -> bool:
        """Whether anything has drawn from these generators since the last call. Call it within `with`."""
        before, self._bits_state = self._bits_state, self._bits.state
        # Reading the state of Python's generator costs half as much as a move, so a twin draws in step with it.
        if random.random() == (draw := self._python_twin.random()) and before == self._bits_state:
            return False
        # Normal draws come in pairs. Setting a state drops the second, whose use would go unnoticed.
        random.seed(draw)
        self._python_twin.seed(draw)
        for legacy in (np.random, self._legacy):
            legacy.set_state(dict(self._bits_state))
        return True

    def __enter__(self) -> Self:
        self._globals.swap()
        return self

    def __exit__(self, *error: object) -> None:
        self._globals.swap()


def copy_env(env: Any, chance: Chance | None) -> Any:
    """An independent copy that draws from `chance`. With None, it has the original's future draws."""
    return _Copier(chance).copy(env)


class _Copier:
    """Copies one object and all that it holds. What is held twice in the original is held twice in the copy."""

    def __init__(self, chance: Chance | None) -> None:
        self._chance = chance
        self._memo: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        if id(value) not in self._memo:
            kind: Any = type(value)
            self._memo[id(value)] = _method_for(kind)(self, value)
        return self._memo[id(value)]

    def shared(self, value: Any) -> Any:
        return value

    def generator(self, value: Any) -> Any:
        return self._chance.stand_in(value) if self._chance else deepcopy(value)

    def array(self, value: Any) -> Any:
        return deepcopy(value, self._memo) if value.dtype.hasobject else value.copy("K")

    def sequence(self, value: Any) -> Any:
        twin = self._memo[id(value)] = value.copy()
        if not _shared_types.issuperset(map(type, value)):
            twin.clear()
            (twin.update if isinstance(twin, set) else twin.extend)(map(self.copy, value))
        return twin

    def mapping(self, value: Any) -> Any:
        twin = self._memo[id(value)] = value.copy()
        if not _shared_types.issuperset(map(type, value)):
            twin.clear()
            twin.update({self.copy(key): self.copy(item) for key, item in value.items()})
        else:
            for key, item in value.items():
                if type(item) not in _shared_types:
                    twin[key] = self.copy(item)
        return twin

    def record(self, value: Any) -> Any:
        if _shared_types.issuperset(map(type, value)):
            return value
        return tuple.__new__(type(value), map(self.copy, value))

    def method(self, value: Any) -> Any:
        owner = self.copy(value.__self__)
        return value if owner is value.__self__ else getattr(owner, value.__name__)

    def partial(self, value: Any) -> Any:
        return partial(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))

    def cloned(self, value: Any) -> Any:
        twin = value.clone()
        for name, held in [*getattr(twin, "__dict__", {}).items()]:
            if isinstance(held, _GENERATORS):
                setattr(twin, name, self.generator(held))
        return twin

    def instance(self, value: Any) -> Any:
        twin = self._memo[id(value)] = object.__new__(type(value))
        vars(twin).update(self.mapping(vars(value)))
        return twin

    def other(self, value: Any) -> Any:
        return deepcopy(value, self._memo)


@cache
def _method_for(kind: type) -> Callable[[_Copier, Any], Any]:
    if issubclass(kind, _SHARED) or kind.__module__.startswith("pygame"):
        _shared_types.add(kind)
        return _Copier.shared
    if callable(getattr(kind, "clone", None)):
        return _Copier.cloned
    if kind.__module__ in ("builtins", "collections") and issubclass(kind, list | set | deque | dict):
        return _Copier.mapping if issubclass(kind, dict) else _Copier.sequence
    methods: dict[Any, Callable[[_Copier, Any], Any]] = {
        _GENERATORS: _Copier.generator,
        np.ndarray: _Copier.array,
        tuple: _Copier.record,
        (MethodType, BuiltinMethodType): _Copier.method,
        partial: _Copier.partial,
    }
    found = (method for kinds, method in methods.items() if issubclass(kind, kinds))
    return next(found, _Copier.instance if _is_all_in_its_dict(kind) else _Copier.other)


def _is_all_in_its_dict(kind: type) -> bool:
    """Whether an instance is nothing but its attributes: it has no slots, and no base that is written in C."""
    return kind.__basicsize__ == AECEnv.__basicsize__ and kind.__dictoffset__ != 0
