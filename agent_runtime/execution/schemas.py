"""JSON Schemas in the form that models' structured output accepts."""

from typing import Any

from pydantic import BaseModel


def strict_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Strict mode wants every property required, no others allowed, and no defaults."""
    schema: dict[str, Any] = _tightened(model.model_json_schema())
    return schema


def _tightened(node: Any) -> Any:
    if isinstance(node, list):
        return [_tightened(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return {"$ref": node["$ref"]}
    tight = {
        key: {name: _tightened(part) for name, part in value.items()}
        if key in ("properties", "$defs")
        else _tightened(value)
        for key, value in node.items()
        if key != "default"
    }
    if "properties" in tight:
        tight |= {"required": list(tight["properties"]), "additionalProperties": False}
    return tight
