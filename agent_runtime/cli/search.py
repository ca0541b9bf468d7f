"""`simdeong search`, and `simdeong mcp`, which offers the same to agents outside Simdeong."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_runtime.cli.options import ConfigPath, Url, path_segment, with_database
from agent_runtime.core.errors import MissingExtra, NotFound, SimdeongError

if TYPE_CHECKING:
    from agent_runtime.cli.client import Api
    from agent_runtime.core.pages import Page
    from agent_runtime.features.search.query import Hit

app = typer.Typer()


@app.command()
def search(
    words: list[str],
    project: Annotated[str | None, typer.Option(help="Default: all that you see.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=200)] = 10,
    cursor: Annotated[int | None, typer.Option(min=0, max=10**17, help="From a page.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the API's answer.")] = False,
    url: Url = None,
    config: ConfigPath = None,
) -> None:
    """Search past runs, decisions and summaries.

    With $SIMDEONG_TOKEN it asks the runtime, as that token. Without, it reads the database.
    """
    from agent_runtime.cli.client import TOKEN, Api
    from agent_runtime.features.search.query import as_text

    query = " ".join(words)
    if url or os.environ.get(TOKEN):
        api = Api.with_token(url, config)
        found = _search_api(api, q=query, project=project, limit=limit, cursor=cursor)
    else:
        found = _search_database(config, query, project, limit, cursor)
    text = found.model_dump_json() if json else as_text(found)
    # Other people's text must not send escape codes to the terminal.
    print(text if json else "".join(c if c.isprintable() or c == "\n" else " " for c in text))


@app.command()
def mcp(url: Url = None, config: ConfigPath = None) -> None:
    """Serve the team's memory to an outside agent: MCP on stdio, as $SIMDEONG_TOKEN."""
    from agent_runtime.cli.client import Api

    api = Api.with_token(url, config)
    try:
        from mcp.server import MCPServer
        from mcp.server.mcpserver.exceptions import ToolError
        from mcp_types import ToolAnnotations
    except ImportError:
        raise MissingExtra("This command", "mcp") from None
    from agent_runtime.features.search.query import TOOL_DESCRIPTION, as_text

    server = MCPServer("simdeong", log_level="WARNING")
    plain: dict[str, Any] = {
        "annotations": ToolAnnotations(read_only_hint=True),
        "structured_output": False,
    }

    @server.tool(description=TOOL_DESCRIPTION, **plain)
    def search_memory(query: str, project: str | None = None, cursor: str | None = None) -> str:
        try:
            return as_text(_search_api(api, q=query, project=project, cursor=cursor, limit=10))
        except SimdeongError as error:
            raise ToolError(str(error)) from None

    @server.tool(description="The whole request and result of a run that search found.", **plain)
    def read_run(run_id: str) -> str:
        try:
            return api.ask("GET", f"/v1/runs/{path_segment(run_id)}")
        except SimdeongError as error:
            raise ToolError(str(error)) from None

    server.run()


def _search_api(api: "Api", **query: Any) -> "Page[Hit]":
    from agent_runtime.core.pages import Page
    from agent_runtime.features.search.query import Hit

    return Page[Hit].model_validate_json(api.ask("GET", "/v1/search", **query))


def _search_database(
    path: Path | None, query: str, project: str | None, limit: int, cursor: int | None
) -> "Page[Hit]":
    """Searches without a role check: access to the database shows every project anyway."""
    from agent_runtime.core.config import load_config
    from agent_runtime.core.pages import Window
    from agent_runtime.core.secrets import Secrets
    from agent_runtime.features.search.query import search

    config = load_config(path)
    if project is not None and project not in config.projects:
        raise NotFound(f"There is no project {project!r}. There are: {', '.join(config.projects)}.")
    projects = [project] if project else list(config.projects)
    mask, window = Secrets(config.own_secrets, config.secret_patterns).mask, Window(cursor, limit)
    return with_database(config, lambda db: db.read(search, mask, projects, query, window))
