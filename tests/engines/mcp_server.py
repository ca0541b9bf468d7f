"""A small MCP server on stdio, for the tests to configure."""

import json
import os
import sys

SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}


def answer(request):
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            about = {"serverInfo": {"name": "docs", "version": "1"}, "capabilities": {"tools": {}}}
            return {"result": {**about, "protocolVersion": "2025-06-18"}}
        case "tools/list":
            return {"result": {"tools": [{"name": "search", "inputSchema": SCHEMA}]}}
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
