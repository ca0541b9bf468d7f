"""The OpenAPI document. All of it is made at the first request, so a start pays nothing."""

import ast
import asyncio
import inspect
import json
import re
import sys
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.openapi.utils import get_openapi
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel

from agent_runtime.api.problems import MEDIA_TYPE, Problem
from agent_runtime.core.events import Event
from agent_runtime.deliveries.payloads import Payload
from agent_runtime.execution.feature import Feature
from agent_runtime.runs.approval_details import Details
from agent_runtime.workflows.write import WriteOptions

Json = dict[str, Any]

router = APIRouter()

_OUR_PACKAGES = ("agent_runtime.", "approval_store.", "write_agents.")


@router.get("/openapi.json", include_in_schema=False)
async def get_document(request: Request) -> JSONResponse:
    app: FastAPI = request.app
    app.openapi_schema = app.openapi_schema or await asyncio.to_thread(document, app)
    return JSONResponse(app.openapi_schema)


def document(app: FastAPI) -> Json:
    texts = tomllib.loads(files(__package__).joinpath("openapi.toml").read_text("utf-8"))
    # No route returns these types as such. As a webhook they get their schemas, and no path.
    extra = APIRoute("/", lambda: None, response_model=Details | Payload | WriteOptions)
    made = get_openapi(
        title=app.title,
        version=app.version,
        description=texts["description"],
        routes=app.routes,
        webhooks=[extra],
    )
    operations = [(path, each) for path, item in made["paths"].items() for each in item.values()]
    for path, operation in operations:
        _finish_operation(path, operation, texts)
    tags = dict.fromkeys(tag for _, operation in operations for tag in operation.get("tags", ()))
    made["tags"] = [{"name": tag, "description": texts["tags"].get(tag, "")} for tag in tags]
    made["webhooks"] = texts["webhooks"]
    made["security"] = [{"token": []}]

    components = made["components"]
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    components["responses"] = {
        error["name"]: _error_response(status, error) for status, error in texts["errors"].items()
    }
    schemas = components["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    for model in (Problem, Event):
        schema = model.model_json_schema(
            mode="serialization", ref_template="#/components/schemas/{model}"
        )
        schema.pop("$defs", None)  # A run's result refers to the same records.
        schemas[model.__name__] = schema
    models = list(_models(BaseModel))
    for schema in schemas.values():
        _describe(schema, models, texts)
    text = _with_plain_names(_with_kinds(json.dumps(made), app.state.features))
    finished: Json = json.loads(text)
    return finished


def _with_kinds(text: str, features: Sequence[Feature]) -> str:
    """Fills in the enums that `one_of` left open."""
    kinds = [kind for feature in features for kind in feature.kinds]
    for name, values in {
        "run kinds": [kind.name for kind in sorted(kinds, key=lambda kind: not kind.plan)],
        "requestable kinds": [kind.name for kind in kinds if kind.requestable],
        "conversation modes": ["lead", *(kind.name for kind in kinds if kind.plan)],
    }.items():
        text = text.replace(f'["<{name}>"]', json.dumps(values))
    return text


def _with_plain_names(text: str) -> str:
    """`Page_Run_` becomes `RunPage`, and `Body_add_pin` becomes `AddPinBody`."""
    text = re.sub(r"\bPage(?:_([A-Za-z]+)_|\[(\w+)\])", r"\1\2Page", text)
    text = re.sub(r"\bBody_(\w+)", lambda name: name[1].title().replace("_", "") + "Body", text)
    # Two records of one name are told apart by their folders: `RunsCheck`.
    return re.sub(
        r"\bagent_runtime__(?:features__)?([a-z]+)\w*__", lambda name: name[1].title(), text
    )


def _finish_operation(path: str, operation: Json, texts: Json) -> None:
    operation["summary"] = operation["summary"].capitalize()
    for parameter in operation.get("parameters", ()):
        parameter["schema"].pop("title", None)
        if text := texts["parameters"].get(parameter["name"]):
            parameter.setdefault("description", text)
    if path == "/healthz":
        operation["security"] = []
        return
    responses = operation["responses"]
    for status, error in texts["errors"].items():
        if status != "413" or "requestBody" in operation:
            responses[status] = {"$ref": f"#/components/responses/{error['name']}"}


def _error_response(status: str, error: Json) -> Json:
    content = {"schema": {"$ref": "#/components/schemas/Problem"}}
    example = {"type": "about:blank", "status": int(status), **error["example"]}
    response = {
        "description": error["description"],
        "content": {MEDIA_TYPE: {**content, "example": example}},
    }
    if status in ("429", "503"):
        pause = {"description": "Seconds until it is worth trying.", "schema": {"type": "integer"}}
        response["headers"] = {"Retry-After": pause}
    return response


def _describe(schema: Json, models: list[type[BaseModel]], texts: Json) -> None:
    """Describes each field by its docstring, or else by its text in openapi.toml."""
    title, properties = schema.get("title", ""), schema.get("properties", {})
    by_field = texts["fields"].get(title, {})
    for model in models:
        names = {field.alias or name: name for name, field in model.model_fields.items()}
        if model.__name__ == title and properties.keys() <= names.keys():
            written = {k: v for base in model.__mro__[::-1] for k, v in _docstrings(base).items()}
            by_field |= {alias: written[name] for alias, name in names.items() if name in written}
    for name, field in properties.items():
        field.pop("title", None)
        if text := by_field.get(name) or texts["fields"]["any"].get(name):
            field.setdefault("description", text)
    if example := texts["examples"].get(title):
        schema["examples"] = [example]


def _models(base: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for model in base.__subclasses__():
        if model.__module__.startswith(_OUR_PACKAGES):
            yield model
        yield from _models(model)


def _docstrings(model: type) -> dict[str, str]:
    ours = model.__module__.startswith(_OUR_PACKAGES)
    return _docstrings_in(model.__module__).get(model.__name__, {}) if ours else {}


@cache
def _docstrings_in(module: str) -> dict[str, dict[str, str]]:
    """Field docstrings by class and field. pydantic could read them, but only at import time."""
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                        found.setdefault(node.name, {})[field] = inspect.cleandoc(text)
    return found
