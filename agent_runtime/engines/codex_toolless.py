"""Settings for a text-only Codex: no tools, and no built-in coding prompt."""

import json

from codex_cli_bin import bundled_codex_path

from agent_runtime.core.sentences import say
from agent_runtime.core.view import Mount, View
from agent_runtime.engines.channel import Json
from agent_runtime.engines.codex_settings import QUIET
from agent_runtime.engines.protocol import EngineError, Launch
from agent_runtime.engines.sandbox import Sandbox

_CATALOG = "models.json"
_NO_TOOLS: Json = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}


async def settings(sandbox: Sandbox, launch: Launch, home: str) -> Json:
    """Some tools come from the model catalog, so this writes a catalog that lacks them."""
    mounts = (Mount(bundled_codex_path(), "/srv/codex"), Mount(launch.home, "/srv/out", True))
    view = View(mounts, "/srv/out")
    dump = ("/bin/sh", "-c", f'"$0" debug models --bundled >{_CATALOG}')
    async with await sandbox.spawn(view, (*dump, sandbox.visible(view, "/srv/codex"))) as process:
        if await process.wait():
            raise EngineError(say("engine_error.no_models", output=process.output[-500:]))
    path = launch.home / _CATALOG
    models = [model | _NO_TOOLS for model in json.loads(path.read_bytes())["models"]]
    path.write_text(json.dumps({"models": models}))
    return {
        "model_catalog_json": f"{home}/{_CATALOG}",
        "features": {**QUIET["features"], "shell_tool": False, "view_image": False},
        "include_environment_context": False,
        "tools": {"experimental_request_user_input": {"enabled": False}},
    }


def thread_options(instructions: str) -> Json:
    return {"baseInstructions": instructions, "developerInstructions": None}
