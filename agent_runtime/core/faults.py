"""Words Pydantic's errors for people: the field, and what it must be."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from agent_runtime.core.sentences import Sentence, catalog, joined, say

Fault = Mapping[str, Any]

_MOST = 10
_BOUNDS = {
    "greater_than": "gt",
    "greater_than_equal": "ge",
    "less_than": "lt",
    "less_than_equal": "le",
}
# By the start of the error's type, such as `int_parsing` and `int_from_float`.
_TYPES = {
    "whole_number": ("int_",),
    "number": ("float_", "finite_", "decimal_"),
    "boolean": ("bool_",),
    "text": ("string_",),
    "list": ("list_", "tuple_", "set_", "frozen_set_"),
    "object": ("dict_", "model_", "mapping_"),
    "moment": ("datetime_", "timezone_"),
    "date": ("date_",),
    "address": ("url_",),
}


def describe(faults: Sequence[Fault]) -> Sentence:
    """The first few faults, each after the name of its field."""
    return joined(*map(_with_field, faults[:_MOST]))


def remedy(fault: Fault) -> Sentence | str:
    """Never repeats the value, which may be long or a secret.

    A validator's own words stay as they are. For both languages it raises `ValueError(say(...))`.
    """
    kind, given = fault["type"], fault.get("ctx", {})
    match kind:
        case "missing":
            return say("invalid.missing")
        case "extra_forbidden":
            return say("invalid.unknown_field")
        case "string_too_short" | "too_short" if given["min_length"] == 1:
            return say("invalid.empty")
        case "string_too_short":
            return say("invalid.length.at_least", count=given["min_length"])
        case "string_too_long":
            return say("invalid.length.at_most", count=given["max_length"])
        case "too_short":
            return say("invalid.items.at_least", count=given["min_length"])
        case "too_long":
            return say("invalid.items.at_most", count=given["max_length"])
        case _ if kind in _BOUNDS:
            return say(f"invalid.bound.{kind}", limit=str(given[_BOUNDS[kind]]))
        case "literal_error" | "enum":
            return say("invalid.choice", choices=given["expected"].replace("' or '", "', '"))
        case "union_tag_invalid":
            return say("invalid.choice", choices=given["expected_tags"])
        case "string_pattern_mismatch":
            return _form(fault["loc"], given["pattern"])
        case "json_invalid":
            return say("invalid.json")
        case "value_error" | "assertion_error":
            said = next(iter(given["error"].args), None)
            return said if isinstance(said, Sentence) else f"{str(given['error']).rstrip('.')}."
    wanted = next((name for name, starts in _TYPES.items() if kind.startswith(starts)), "other")
    return say(f"invalid.type.{wanted}")


def _with_field(fault: Fault) -> Sentence:
    if field := ".".join(map(str, fault["loc"]))[:200]:
        return say("invalid.field", field=field, remedy=remedy(fault))
    return say("invalid.whole", remedy=remedy(fault))


def _form(location: Sequence[str | int], pattern: str) -> Sentence:
    """A pattern means nothing to people, so the fields that they type have words for theirs."""
    if digits := re.fullmatch(r"\^\[0-9\]\{\d,(\d+)\}\$", pattern):
        return say("invalid.digits", count=digits[1])
    field = location[-1] if location and f"invalid.form.{location[-1]}" in catalog() else "other"
    return say(f"invalid.form.{field}")
