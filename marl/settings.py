"""The base of every settings model, and the one place where settings are validated."""

from annotationlib import Format, get_annotations
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError

from marl.errors import MarlError, choose


def read_count(value: Any) -> Any:
    """The number that text such as `200k` stands for. Other values pass unchanged."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    scale = {"k": 10**3, "m": 10**6}.get(text[-1:])
    try:
        return Decimal(text[:-1]) * scale if scale else Decimal(text)
    except InvalidOperation:
        raise ValueError("Input should be a count such as 5000, 200k, 1.5M or 1e6") from None


def read_moment(text: str) -> tuple[float, bool]:
    """The number that `50k` env steps or `25%` of the budget stands for, and whether it is a share."""
    is_share = text.strip().endswith("%")
    number = float(text.strip()[:-1]) / 100 if is_share else float(read_count(text))
    if not 0 <= number <= (1 if is_share else 2**63):
        raise ValueError("Input should be env steps such as 50k, or up to 100% of the budget")
    return number, is_share


Count = Annotated[int, BeforeValidator(read_count), Field(ge=0)]
PositiveCount = Annotated[int, BeforeValidator(read_count), Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]


def _tagged(value: Any) -> Any:
    """`value` with tuples, None and non-text keys as tagged tables, since TOML and JSON cannot hold them."""
    if value is None:
        return {"$none": True}
    if isinstance(value, list | tuple):
        items = [*map(_tagged, value)]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, dict):
        is_plain = all(isinstance(key, str) for key in value)
        return (
            {key: _tagged(value[key]) for key in value}
            if is_plain
            else {"$items": _tagged([*map(list, value.items())])}
        )
    return value


def _untagged(value: Any) -> Any:
    match value:
        case {"$none": _}:
            return None
        case {"$tuple": list(items)}:
            return tuple(map(_untagged, items))
        case {"$items": list(pairs)}:
            return dict(map(_untagged, pairs))
        case dict() if type(value) is dict:
            return {key: _untagged(item) for key, item in value.items()}
        case list():
            return [*map(_untagged, value)]
    return value


Arguments = Annotated[dict[str, Any], BeforeValidator(_untagged), PlainSerializer(_tagged)]
"""Keyword arguments for the user's code, which come back from a file as they were given."""


class Settings(BaseModel):
    """A section of settings. The docstring under each field goes into the settings reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, ser_json_inf_nan="constants", use_attribute_docstrings=True
    )


def respell(model: type[Settings], table: Mapping[str, Any], section: str = "") -> dict[str, Any]:
    """`table` with its keys and choices spelled as `model` spells them. An unknown one is an error."""
    prefix = f"{section}." if section else ""
    if not isinstance(table, Mapping):
        raise MarlError(f"'{section}' is a section of settings, so it cannot be {table!r}.")
    spelled = {}
    for given, value in table.items():
        key = choose("setting", prefix + given, [prefix + name for name in model.model_fields])
        name = key.removeprefix(prefix)
        kind = model.model_fields[name].annotation
        if get_origin(kind) is Literal and isinstance(value, str):
            value = choose(key, value, get_args(kind))
        elif isinstance(kind, type) and issubclass(kind, Settings) and not isinstance(value, Settings):
            value = respell(kind, value, key)
        spelled[name] = value
    return spelled


def carried_over(table: Mapping[str, Any], source: type[Settings], target: type[Settings]) -> dict[str, Any]:
    """The settings of a table written for `source` that also hold for `target`: those that neither declares anew."""

    def declarer(model: type[Settings], key: str) -> type | None:
        return next((base for base in model.__mro__ if key in get_annotations(base, format=Format.FORWARDREF)), None)

    return {key: value for key, value in table.items() if declarer(source, key) is declarer(target, key)}


def parse[Model: Settings](model: type[Model], table: Mapping[str, Any], section: str = "") -> Model:
    """Validate `table`. An error quotes the whole dotted key."""
    try:
        return model.model_validate(respell(model, table, section))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in (section, *first["loc"]) if isinstance(part, str) and part)
        reason = first["msg"].removeprefix("Value error, ")
        given = "" if isinstance(first["input"], Mapping) else f" (got {first['input']!r})"
        raise MarlError(f"bad setting '{key}': {reason}{given}.") from None
