"""Reads settings as people type them: `section.key=value`."""

import ast
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from marl.errors import MarlError, fold

type Assignments = Iterable[str] | Mapping[str, Any]


def read_assignment(text: str) -> tuple[str, Any]:
    """The key and the value of `key=value`. The value is TOML, a Python literal, or else text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise MarlError(f"--set takes section.key=value, and got '{text}'.")
    value, is_argument = value.strip(), "kwargs" in map(fold, key.split("."))
    if value.lower() in ("true", "false"):
        return key, value.lower() == "true"
    if is_argument and (value == "None" or value.lower() == "null"):
        return key, None
    if is_argument and value.lower() in ("none", "no", "off"):  # No setting says which type the env wants.
        meant = "None" if value.lower() == "none" else "false"
        raise MarlError(f"""{key}={value} is unclear. Write {key}={meant}, or {key}='"{value}"' for text.""")
    with suppress(tomllib.TOMLDecodeError):
        return key, tomllib.loads(f"value = {value}")["value"]
    with suppress(ValueError, SyntaxError, TypeError):
        if is_argument or value[:1] in "([{":
            return key, ast.literal_eval(value)
    if value.startswith("[") and value.endswith("]"):  # The shell has eaten the quotes of a list of names.
        return key, [read_assignment(f"{key}={item}")[1] for item in split_list(value[1:-1])]
    return key, value


def split_list(text: str) -> list[str]:
    """The items between commas. A comma within brackets belongs to its item."""
    items, depth = [""], 0
    for letter in text:
        depth += (letter in "([{") - (letter in ")]}")
        items[-1:] = [items[-1], ""] if letter == "," and not depth else [items[-1] + letter]
    return [item for item in items if item.strip()]


def by_key(assignments: Assignments) -> dict[str, Any]:
    """The assignments' values, by dotted key."""
    texts = [assignments] if isinstance(assignments, str) else assignments
    return dict(assignments if isinstance(assignments, Mapping) else map(read_assignment, texts))


def as_tables(assignments: Assignments) -> list[dict[str, Any]]:
    """Each assignment as nested tables."""
    return [
        reduce(lambda inner, key: {key.strip(): inner}, reversed(dotted.split(".")), value)
        for dotted, value in by_key(assignments).items()
    ]


def merged(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """`base` with `top` laid over it, table by table. A table that stands for a tuple or None is replaced whole."""
    both = [key for key in top if _is_table(top[key]) and _is_table(base.get(key))]
    return base | top | {key: merged(base[key], top[key]) for key in both}


def _is_table(value: Any) -> bool:
    return isinstance(value, dict) and not any(str(key).startswith("$") for key in value)
