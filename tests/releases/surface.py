"""All that the running code offers to programs, with a JSON Schema for each thing."""

import asyncio
import hashlib
import inspect
import json
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import get_args
from unittest.mock import patch

import typer
from pydantic import BaseModel, TypeAdapter

import approval_store
import migrations
import write_agents
from agent_runtime.cli.main import app
from agent_runtime.core.config import Config
from agent_runtime.features.catalog import FEATURES
from bot.app import create_bot

ENTRY_POINTS = ("agent_runtime", "agent_runtime.investigations.schemas", "bot")


def surface():
    """Everything but the HTTP API, which describes itself."""
    return {
        **dict(_commands("simdeong", typer.main.get_command(app))),
        "simdeong.toml": inlined(Config.model_json_schema()),
        **dict(_exports(approval_store)),
        **dict(_exports(write_agents)),
        **{
            f"tool {tool.name} in {mode}": inlined(tool.arguments.model_json_schema())
            for feature in FEATURES
            for tool in feature.tools
            for mode in tool.modes
        },
        **asyncio.run(_discord()),
        **{f"python -m {name}": {} for name in ENTRY_POINTS if _runnable(name)},
        **_published_schemas(),
        **{
            f"migration {path.name}": {"const": hashlib.sha256(path.read_bytes()).hexdigest()}
            for path in Path(migrations.__file__).parent.glob("versions/[0-9]*.py")
        },
    }


def routes(openapi):
    """An OpenAPI document in the form of `surface`. A name that ends in "gives" is an answer."""
    found = {f"schema {name}": {} for name in openapi["components"]["schemas"]}
    for path, operations in inlined(openapi["paths"], openapi).items():
        for method, operation in operations.items():
            route, body = f"{method.upper()} {path}", operation.get("requestBody", {})
            inputs = [
                (f"{each['in']} {each['name']}", each["schema"], each.get("required"))
                for each in operation.get("parameters", ())
            ]
            for media, content in body.get("content", {}).items():
                inputs.append((media, content.get("schema", {}), body.get("required")))
            found[route] = _taking(inputs)
            found[f"{route} as {operation['operationId']}"] = {}
            for status, response in operation["responses"].items():
                for media, content in response.get("content", {"nothing": {}}).items():
                    found[f"{route} {status} {media} gives"] = content.get("schema", {})
    return found


def inlined(node, root=None, within=()):
    """With each `$ref` replaced by its target. One that refers to itself accepts anything."""
    root = root or node
    if isinstance(node, list):
        return [inlined(each, root, within) for each in node]
    if not isinstance(node, dict):
        return node
    rest = {k: inlined(v, root, within) for k, v in node.items() if k not in ("$ref", "$defs")}
    if (reference := node.get("$ref")) is None or reference in within:
        return rest
    target = root
    for part in reference.split("/")[1:]:
        target = target[part]
    return inlined(target, root, (*within, reference)) | rest


def _taking(inputs):
    """The schema of something that takes these (name, schema, required)."""
    return {
        "properties": {name: schema for name, schema, _ in inputs},
        "required": [name for name, _, required in inputs if required],
    }


def _commands(name, command):
    inputs = []
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        keys = {"minimum": "min", "maximum": "max", "default": "default", "variable": "envvar"}
        schema = {key: getattr(each, source, None) for key, source in keys.items()}
        schema = {key: value for key, value in schema.items() if value is not None}
        schema |= inlined(TypeAdapter(each.type_descriptor.annotation).json_schema())
        flags = [f"argument {arguments.index(each)}"] if each in arguments else each.opts
        for flag in (*flags, *each.secondary_opts):
            inputs.append((flag, json.loads(json.dumps(schema, default=str)), each.required))
    yield name, _taking(inputs)
    for word, below in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", below)


def _exports(package):
    for name in package.__all__:
        value, name = getattr(package, name), f"{package.__name__}.{name}"
        if inspect.isclass(value) and issubclass(value, BaseModel):
            yield name, inlined(value.model_json_schema())
        elif inspect.isclass(value) or inspect.isfunction(value):
            yield name, _signature(value)
        else:
            yield name, {"enum": sorted(get_args(value) or value)}
        if inspect.isclass(value):
            members = (each for each in vars(value) if not re.match("_|model_", each))
            yield from ((f"{name}.{each}", {}) for each in members)


def _signature(function):
    inputs = []
    with suppress(ValueError):  # An exception without an `__init__` has none.
        for position, each in enumerate(inspect.signature(function).parameters.values()):
            schema = {} if each.default is each.empty else {"default": repr(each.default)}
            if each.kind <= each.POSITIONAL_OR_KEYWORD:
                schema["position"] = position
            optional = "default" in schema or each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
            inputs.append((each.name, schema, not optional))
    return _taking(inputs)


async def _discord():
    async with create_bot("http://127.0.0.1", "never used") as bot:
        # Its start is cut short where it would first call Discord or the runtime.
        with patch.object(bot.tree, "sync", side_effect=EOFError), suppress(EOFError):
            await bot.setup_hook()
        found = {f"button {prefix}:": {} for prefix in bot._controls}
        for command in bot.tree.get_commands():
            found |= _slash_commands("/", command.to_dict(bot.tree))
        return found


def _slash_commands(prefix, command):
    name, inputs = prefix + command["name"], []
    limits = {"minimum": "min_value", "maximum": "max_value", "maxLength": "max_length"}
    for option in command.get("options", ()):
        if option["type"] == 1:
            yield from _slash_commands(f"{name} ", option)
            continue
        schema = {key: option[source] for key, source in limits.items() if source in option}
        if choices := option.get("choices"):
            schema["enum"] = [each["value"] for each in choices]
        inputs.append((option["name"], schema | {"type": option["type"]}, option["required"]))
    yield name, _taking(inputs)


def _runnable(name):
    with suppress(ImportError):
        spec = find_spec(name)
        return spec and (not spec.submodule_search_locations or find_spec(f"{name}.__main__"))
    return False


def _published_schemas():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", ENTRY_POINTS[1], folder], check=True)
        files = sorted(Path(folder).iterdir())
        return {f"document {each.name}": inlined(json.loads(each.read_text())) for each in files}
