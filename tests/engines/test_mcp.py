import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from agent_runtime.core.config import AgentChoice, McpServer
from agent_runtime.core.view import Mount, View
from agent_runtime.demo.model import Call, Run
from agent_runtime.engines.filesystem import HOME
from agent_runtime.engines.mcp_schemas import acceptable
from agent_runtime.engines.protocol import EngineError
from agent_runtime.policy.actions import McpCall
from tests.engines import mcp_server
from tests.support.engines import descendants

only_codex = pytest.mark.parametrize("rig", ["codex"], indirect=True)


async def open_with(rig, name, server):
    config = rig.config.model_copy(update={"mcp": {name: server}})
    rig.config = config.with_environment({**config.environment, "DOCS_TOKEN": "the-librarian"})
    return await rig.open(choice=AgentChoice(engine=rig.name, mcp=(name,)))


@pytest.mark.parametrize("rig", ["codex", "codex-js", "claude"], indirect=True)
async def test_each_call_passes_the_gate_and_the_token_stays_with_the_server(rig):
    before, script = descendants(), Path(mcp_server.__file__)
    server = McpServer(command=("python3", str(script)), mounts=(script,), pass_env=("DOCS_TOKEN",))
    engine = await open_with(rig, "docs", server)
    calls = (Call("docs__search", {"query": query}) for query in ("fees", "unwelcome"))
    await rig.play(engine, *calls, Run("env"))
    found, refused, variables = rig.last.tool_outputs
    assert rig.host.actions[0] == McpCall("docs", "search", {"query": "fees"})
    assert "found fees as the-librarian" in found
    assert "금요일" in refused
    assert "found" not in refused
    assert "the-librarian" not in variables
    await engine.close()
    assert descendants() == before


@pytest.mark.parametrize("rig", ["codex", "codex-js", "claude"], indirect=True)
async def test_a_schema_that_providers_refuse_costs_no_turn_and_no_tool(rig):
    script = Path(mcp_server.__file__)
    server = McpServer(command=("python3", str(script), "awkward"), mounts=(script,))
    engine = await open_with(rig, "docs", server)
    names = [f"docs__{name}" for name in mcp_server.AWKWARD]

    await rig.play(engine, *(Call(name, {"kind": "name", "query": name}) for name in names))

    assert set(names) < set(rig.last.tool_names)
    for name, output in zip(names, rig.last.tool_outputs, strict=True):
        assert f"found {name}" in output


def test_a_rewritten_schema_keeps_every_field_and_tells_the_rest():
    plain = {"name": "search", "description": "Finds.", "inputSchema": mcp_server.SCHEMA}
    assert acceptable(plain) == plain

    tool = acceptable({**plain, "inputSchema": mcp_server.AWKWARD["untyped"]})
    assert tool["inputSchema"]["required"] == ["kind"]
    assert tool["inputSchema"]["properties"] == {
        "kind": {"anyOf": [{"const": "id"}, {"const": "name"}]},
        "id": {"type": "integer"},
        "query": {"type": "string"},
    }
    assert tool["description"].startswith("Finds.")
    assert json.dumps(mcp_server.AWKWARD["untyped"]["anyOf"]) in tool["description"]


@only_codex
async def test_a_server_has_a_home_of_its_own_and_not_the_agents(rig):
    (home := rig.folder / "agents").mkdir()
    (home / "planted").touch()
    view = View((*rig.launch.view.mounts, Mount(home, HOME, writable=True)))
    rig.launch = replace(rig.launch, view=view)
    with pytest.raises(EngineError, match=r"did not start: own$"):
        await open_with(rig, "docs", McpServer(command=("sh", "-c", "touch ~/own; ls ~ >&2")))


class OverHttp(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != "Bearer the-librarian":
            return self.send_error(401)
        self.send_response(200 if "id" in request else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if "id" in request:
            answer = {"jsonrpc": "2.0", "id": request["id"], **mcp_server.answer(request)}
            self.wfile.write(json.dumps(answer).encode())
        return None


@only_codex
async def test_a_server_at_a_url_with_a_name_that_no_model_would_take(rig):
    with ThreadingHTTPServer(("127.0.0.1", 0), OverHttp) as http:
        threading.Thread(target=http.serve_forever, args=[0.02], daemon=True).start()
        server = McpServer(url=f"http://127.0.0.1:{http.server_port}/mcp", token_env="DOCS_TOKEN")
        engine = await open_with(rig, "문서", server)
        await rig.play(engine, lambda request: Call(request.tool_names[-1], {"query": "fees"}))
        await engine.close()
        http.shutdown()
    assert rig.host.actions == [McpCall("문서", "search", {"query": "fees"})]
    assert "found fees" in rig.last.tool_outputs[0]


@only_codex
async def test_a_server_that_does_not_start_is_named(rig):
    with pytest.raises(EngineError, match=r"MCP server docs did not start: .*no-such-program"):
        await open_with(rig, "docs", McpServer(command=("no-such-program",)))
