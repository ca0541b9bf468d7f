"""Prints the OpenAPI document that the extension's types are generated from."""

import json

from agent_runtime.api.app import create_app
from agent_runtime.api.openapi import document

made = document(create_app(None))
for name, schema in made["components"]["schemas"].items():
    # The generator takes a field with a default to be present. In a request it may be left out.
    if schema.get("additionalProperties") is False or name.endswith("Body"):
        for field in schema["properties"].values():
            field.pop("default", None)
print(json.dumps(made))
