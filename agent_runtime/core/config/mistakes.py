"""Error messages for a config file. They never repeat a value that may be a secret."""

import difflib
import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from typing import get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agent_runtime.core.config.base import RANDOM_TEXT, choices
from agent_runtime.core.config.server import Config
from agent_runtime.core.faults import remedy

_SECRET_KEY = re.compile(r"(token|secret|password|api_?key|(^|_)key)$", re.I)
_EXPECTED = {
    "missing": "this key is required",
    "tuple_type": 'expected a list, such as ["a", "b"]',
    "dict_type": "expected a table, under a [heading] of its own",
    "model_type": "expected a table, under a [heading] of its own",
    "string_type": "expected text in quotes",
    "path_type": "expected a path in quotes",
}
# What the keys that must match a pattern take, in words.
_FORMS: dict[str | int, str] = {
    "addresses": "expected an email address, such as ada@example.com",
    "base_url": "expected an address that starts with http:// or https://",
    "extensions": "expected an extension of letters and digits, such as md",
    "preview": "expected a path that starts with /",
}
_SYNTAX = {
    "^```": "Remove the ``` lines that were copied with it.",
    "[“”‘’]": 'Use straight quotes ("), not curly ones.',
    "[\u00a0\u200b\u3000\ufeff]": "The line has an invisible or wide space. Type it again.",
    r'"[^"]*\\': "A backslash needs 'single quotes' around the text.",
    r"""=\s*\[?\s*(?!true|false)[^\s"'\d\[{]""": "Put text in quotes.",
}


def nearest(name: str, among: Iterable[str], cutoff: float = 0.6) -> str | None:
    plain = {each.lower(): each for each in among}
    close = difflib.get_close_matches(name.lower(), plain, 1, cutoff)
    return plain[close[0]] if close else None


def of_syntax(error: tomllib.TOMLDecodeError, text: str) -> str:
    at = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(at[1]) - 1] if at else ""
    if (key := re.match(r"\s*(\w+)\s*=", line)) and _SECRET_KEY.search(key[1]):
        return _masked(f"{key[1]}: {_misplaced_secret(key[1], ())}")
    hint = next((hint for sign, hint in _SYNTAX.items() if re.search(sign, line)), "")
    return _masked(f"{f'{key[1]}: ' if key else ''}{error}. {hint}".strip())


def of_values(error: ValidationError) -> list[str]:
    return [
        _masked(": ".join(filter(None, (_dotted(fault["loc"]), _message(fault)))))
        for fault in error.errors()
    ]


def _message(fault: ErrorDetails) -> str:
    if fault["type"] != "extra_forbidden":
        return _expected(fault).rstrip(".") + "."
    key, valid = str(fault["loc"][-1]), _keys_at(fault["loc"][:-1])
    if _SECRET_KEY.search(key):
        return _misplaced_secret(key, valid)
    if key in Config.model_fields and not nearest(key, valid, 0.8):
        return "this key belongs at the top of the file, above every [heading]."
    if close := nearest(key, valid):
        return f"unknown key. Did you mean `{close}`?"
    return f"unknown key. Valid here: {', '.join(valid)}." if valid else "unknown key."


def _expected(fault: ErrorDetails) -> str:
    if fault["type"] == "string_pattern_mismatch":
        forms = (_FORMS[step] for step in reversed(fault["loc"]) if step in _FORMS)
        return next(forms, str(remedy(fault)))
    if fault["type"] in ("literal_error", "enum"):
        return f"expected {fault['ctx']['expected']}"
    return _EXPECTED.get(fault["type"]) or str(remedy(fault))


def _misplaced_secret(key: str, valid: Sequence[str]) -> str:
    pointer = nearest(key, (each for each in valid if each.endswith("_env")), 0)
    how = f", and name its variable in `{pointer}`" if pointer else ""
    if not pointer and re.fullmatch(r"(discord_?)?(bot_?)?token", key, re.I):
        how = " as DISCORD_TOKEN"
    return (
        f"secrets do not belong in this file. Move it to .env{how}. "
        "If the file was shared or committed, replace the secret."
    )


def _keys_at(location: Sequence[str | int]) -> list[str]:
    kind: object = Config
    for step in location:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            fields = kind.model_fields.items()
            kind = next((f.annotation for name, f in fields if step in (name, f.alias)), None)
        elif inner := get_args(kind):
            kind = inner[-1] if get_origin(kind) is dict else inner[0]
        kind = choices(kind)[0]
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return [field.alias or name for name, field in kind.model_fields.items()]
    return []


def _dotted(location: Sequence[str | int]) -> str:
    """The key as TOML spells it. Positions in lists are left out."""
    steps = (step for step in location if isinstance(step, str) and step != "[key]")
    return ".".join(
        step if re.fullmatch(r"[\w-]+", step) else json.dumps(step, ensure_ascii=False)
        for step in steps
    )


def _masked(text: str) -> str:
    return RANDOM_TEXT.sub("…", text)
