"""Reads from a protocol's annotations how each of its calls is written and checked."""

import dataclasses
import inspect
from dataclasses import dataclass
from functools import cache
from typing import Any, cast, get_args, get_type_hints

from pydantic import ConfigDict, TypeAdapter

_BYTES_AS_TEXT = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Codec:
    """Turns one type's values into JSON data, and validates them on the way back."""

    def __init__(self, annotation: Any) -> None:
        members = get_args(annotation)
        # Fields alone cannot tell the dataclasses of a union apart, so those carry their name.
        tagged = len(members) > 1 and all(map(dataclasses.is_dataclass, members))
        kinds = {each.__name__: each for each in members} if tagged else {"": annotation}
        # In a tuple, since a dataclass takes a config only from what holds it.
        self._adapters: dict[str, TypeAdapter[Any]] = {
            name: TypeAdapter(cast(Any, tuple)[kind], config=_BYTES_AS_TEXT)
            for name, kind in kinds.items()
        }

    def dump(self, value: object) -> object:
        name = "" if "" in self._adapters else type(value).__name__
        return [name, *self._adapters[name].dump_python((value,), mode="json")]

    def load(self, data: Any) -> Any:
        name, value = data
        return self._adapters[name].validate_python((value,))[0]


@dataclass(frozen=True)
class Method:
    signature: inspect.Signature
    parameters: dict[str, Codec | type]
    """A protocol's objects stay where they are, and are called back."""
    result: Codec | None
    """None for a method that is not async. Nobody waits for those."""


@cache
def method_of(protocol: type, name: str) -> Method:
    """Raises `KeyError` for a name that the protocol does not offer."""
    function = getattr(protocol, name, None)
    if name.startswith("_") or not inspect.isfunction(function):
        raise KeyError(name)
    hints = get_type_hints(function)
    result = hints.pop("return")
    return Method(
        inspect.signature(function),
        {name: _protocol_in(hint) or Codec(hint) for name, hint in hints.items()},
        Codec(result) if inspect.iscoroutinefunction(function) else None,
    )


@cache
def properties_of(protocol: type) -> dict[str, Codec]:
    """Their values travel with the object, and again with each of its answers."""
    found = inspect.getmembers(protocol, lambda member: isinstance(member, property))
    return {name: Codec(get_type_hints(member.fget)["return"]) for name, member in found}


def _protocol_in(annotation: Any) -> type | None:
    kinds = (annotation, *get_args(annotation))
    return next((each for each in kinds if getattr(each, "_is_protocol", False)), None)
