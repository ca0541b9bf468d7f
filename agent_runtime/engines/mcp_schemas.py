"""Rewrites an MCP tool's input schema into one that the models' providers accept.

They want a valid schema of a plain object. For one tool that has another, they refuse the whole
request, or the engine drops every tool. What is taken out is still enforced by the tool's server.
"""

import json
from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError  # type: ignore[import-untyped]

from agent_runtime.engines.channel import MALFORMED, Json
from agent_runtime.engines.excerpt import shorten

_COMBINING = ("allOf", "anyOf", "oneOf", "$ref")
_NOT_AT_THE_TOP = (*_COMBINING, "not", "enum", "const", "if", "then", "else")
_LONGEST_RULES = 4000


def acceptable(tool: Json) -> Json:
    """`tool` is as its server lists it. The rules that its schema loses go into its description."""
    schema = tool.get("inputSchema") or {}
    try:
        Draft202012Validator.check_schema(schema)
        rules = {key: schema[key] for key in _NOT_AT_THE_TOP if key in schema}
        plain = {key: value for key, value in schema.items() if key not in rules}
        if rules:
            properties, required = _fields(schema, schema)
            plain |= {"properties": properties, "required": required}
    except (SchemaError, RecursionError, *MALFORMED):
        rules, plain = schema, {"additionalProperties": True}
    description = tool.get("description") or ""
    if rules:
        shown = shorten(json.dumps(rules, ensure_ascii=False), _LONGEST_RULES)
        description = f"{description}\n\nIts arguments must also fit this JSON Schema: {shown}"
    plain = {"properties": {}, **plain, "type": "object"}
    return {**tool, "description": description.strip(), "inputSchema": plain}


def _fields(schema: Json | bool, root: Json) -> tuple[Json, list[str]]:
    """The properties that any branch knows, and the names that every branch requires."""
    if isinstance(schema, bool):
        return {}, []
    own = schema.get("properties", {})
    properties, required = dict(own), list(schema.get("required", ()))
    parts = [[part] for part in schema.get("allOf", ())]
    parts += (schema[key] for key in ("anyOf", "oneOf") if key in schema)
    if "$ref" in schema:
        parts.append([_referred(schema["$ref"], root)])
    for alternatives in parts:
        branches = [_fields(each, root) for each in alternatives]
        for name in dict.fromkeys(name for known, _ in branches for name in known):
            shapes = [known[name] for known, _ in branches if name in known]
            distinct = [shape for at, shape in enumerate(shapes) if shape not in shapes[:at]]
            properties.setdefault(name, distinct[0] if len(distinct) == 1 else {"anyOf": distinct})
        required += (name for name in branches[0][1] if all(name in b[1] for b in branches))
    return properties, list(dict.fromkeys(required))


def _referred(pointer: str, root: Mapping[str, Any]) -> Any:
    """Raises a `LookupError` for anything but a pointer into the schema itself."""
    found: Any = {"#": root}
    for step in pointer.split("/"):
        found = found[step.replace("~1", "/").replace("~0", "~")]
    return found
