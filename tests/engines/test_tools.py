"""Each tool that an engine offers a model is one that we have decided about.

A new engine release can bring a tool that waits for an answer that never comes, or that acts past
the gate. When a test here fails, support the tool or switch it off, and then list it.
"""

import json

import pytest
from codex_cli_bin import bundled_codex_path

from agent_runtime.core.config import AgentChoice
from agent_runtime.core.view import Mount, View
from agent_runtime.demo.model import Call, Say

CODEX = {
    "exec_command": "passes the gate",
    "apply_patch": "passes the gate",
    "write_stdin": "only polls, since no command has a terminal",
    "view_image": "reads within the sandbox",
    "exec": "JavaScript that can only call the other tools",
    "wait": "waits for `exec`",
    "request_user_input": "becomes a question",
    "request_user_input_async": "becomes a question",
    "sleep": "shows as a wait, and an answer ends it",
    "clock__curr_time": "tells the time",
    "list_mcp_resources": "finds nothing, since Codex is given no MCP server",
    "list_mcp_resource_templates": "finds nothing",
    "read_mcp_resource": "finds nothing",
    "functions": "a namespace",
    "clock": "a namespace",
}
CLAUDE = {
    "Bash": "passes the gate",
    "Edit": "passes the gate",
    "Write": "passes the gate",
    "Read": "reads within the sandbox",
    "AskUserQuestion": "becomes a question",
}


async def offered(rig, models, **launch):
    tools = {}
    for model in models:
        engine = await rig.open(choice=AgentChoice(engine=rig.name, model=model), **launch)
        await rig.play(engine, Say("Hello."))
        await engine.close()
        for name in rig.last.tool_names:
            tools.setdefault(name, []).append(rig.last.model)
    return tools


@pytest.mark.parametrize("rig", ["codex"], indirect=True)
async def test_every_bundled_codex_model(rig):
    mounts = (Mount(bundled_codex_path(), "/codex"), Mount(rig.workspace, "/out", writable=True))
    listing = "/codex debug models --bundled >/out/models.json"
    assert (await rig.sandbox.run(View(mounts, "/"), listing, timeout=60)).exit_code == 0
    models = json.loads((rig.workspace / "models.json").read_text())["models"]

    tools = await offered(rig, [model["slug"] for model in models])

    assert {name: by for name, by in tools.items() if name not in CODEX} == {}
    assert CODEX.keys() == tools.keys()


@pytest.mark.parametrize("rig", ["claude"], indirect=True)
async def test_claude_codes_default_model_and_its_aliases(rig):
    assert (await offered(rig, [None, "sonnet", "haiku"])).keys() == CLAUDE.keys()


@pytest.mark.parametrize("rig", ["codex-js", "claude"], indirect=True)
async def test_a_text_only_agent_has_no_tool_on_the_default_model(rig):
    assert await offered(rig, [None], text_only=True, instructions="Answer.") == {}


@pytest.mark.parametrize("rig", ["codex-js"], indirect=True)
async def test_codexs_own_tools_need_nothing_from_us(rig):
    await rig.play(await rig.open(), Call("clock__curr_time"), Call("list_mcp_resources"))
    time, resources = rig.last.tool_outputs
    assert "UTC" in time
    assert '"resources":[]' in resources.replace("\\", "")
