"""A small MCP server on stdio, for the tests to configure."""

import json
import os
import sys

SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
_BY_ID = {
    "properties": {"kind": {"const": "id"}, "id": {"type": "integer"}},
    "required": ["kind", "id"],
}
_BY_NAME = {
    "properties": {"kind": {"const": "name"}, "query": {"type": "string"}},
    "required": ["kind"],
}
AWKWARD = {
    "any_of": {**SCHEMA, "anyOf": [{"required": ["query"]}, {"required": ["id"]}]},
    "one_of": {"type": "object", "oneOf": [_BY_ID, _BY_NAME]},
    "untyped": {"anyOf": [{"$ref": "#/$defs/id"}, _BY_NAME], "$defs": {"id": _BY_ID}},
    "all_of": {"type": "object", "allOf": [SCHEMA, {"if": _BY_ID, "then": {"required": ["id"]}}]},
    "negated": {**SCHEMA, "not": {"required": ["id"]}, "enum": [{"query": "fees"}]},
    "referring": {"$ref": "#/definitions/it", "definitions": {"it": SCHEMA}},
    "endless": {"type": "object", "$ref": "#"},
    "nullable": {**SCHEMA, "type": ["object", "null"]},
    "invalid": {"type": "object", "properties": {"query": {"type": "text", "required": True}}},
    "empty": {},
}


def answer(request):
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            about = {"serverInfo": {"name": "docs", "version": "1"}, "capabilities": {"tools": {}}}
            return {"result": {**about, "protocolVersion": "2025-06-18"}}
        case "tools/list":
            schemas = {**(AWKWARD if "awkward" in sys.argv[1:] else {}), "search": SCHEMA}
            tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
            return {"result": {"tools": tools}}
        case "tools/call":
            text = f"found {params['arguments']['query']} as {os.environ.get('DOCS_TOKEN')}"
            return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "No such method."}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(
                json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request)}), flush=True
            )
