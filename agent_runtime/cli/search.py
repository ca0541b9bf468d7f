"""`simdeong search`, and `simdeong mcp`, which offers the same to agents outside Simdeong."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from agent_runtime.cli.options import ConfigPath, with_database
from agent_runtime.core.errors import (
    ConfigError,
    MissingExtra,
    NotFound,
    SimdeongError,
    Unavailable,
)

if TYPE_CHECKING:
    from agent_runtime.core.pages import Page
    from agent_runtime.features.search.query import Hit

app = typer.Typer()

Url = Annotated[
    str | None,
    typer.Option(envvar="SIMDEONG_URL", help="The runtime. Default: the config's `listen`."),
]
_TOKEN = "SIMDEONG_TOKEN"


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
    from agent_runtime.features.search.query import as_text

    query = " ".join(words)
    if url or os.environ.get(_TOKEN):
        found = _Api(url, config).search(q=query, project=project, limit=limit, cursor=cursor)
    else:
        found = _search_database(config, query, project, limit, cursor)
    text = found.model_dump_json() if json else as_text(found)
    # Other people's text must not send escape codes to the terminal.
    print(text if json else "".join(c if c.isprintable() or c == "\n" else " " for c in text))


@app.command()
def mcp(url: Url = None, config: ConfigPath = None) -> None:
    """Serve the team's memory to an outside agent: MCP on stdio, as $SIMDEONG_TOKEN."""
    api = _Api(url, config)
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
            return as_text(api.search(q=query, project=project, cursor=cursor, limit=10))
        except SimdeongError as error:
            raise ToolError(str(error)) from None

    @server.tool(description="The whole request and result of a run that search found.", **plain)
    def read_run(run_id: str) -> str:
        try:
            return api.get(f"/v1/runs/{quote(run_id, safe='').replace('.', '%2E')}")
        except SimdeongError as error:
            raise ToolError(str(error)) from None

    server.run()


class _Api:
    def __init__(self, url: str | None, config: Path | None) -> None:
        from agent_runtime.core.config import load_config

        self._token = os.environ.get(_TOKEN, "").strip()
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise ConfigError(f"Set {_TOKEN} to a token from `simdeong token create`.")
        self._url = (url or load_config(config).local_url).rstrip("/")

    def search(self, **query: str | int | None) -> "Page[Hit]":
        from agent_runtime.core.pages import Page
        from agent_runtime.features.search.query import Hit

        return Page[Hit].model_validate_json(self.get("/v1/search", **query))

    def get(self, path: str, **query: str | int | None) -> str:
        import httpx

        given = {name: value for name, value in query.items() if value is not None}
        headers = {"Authorization": f"Bearer {self._token}"}
        try:
            response = httpx.get(
                self._url + path, params=given, headers=headers, timeout=30, trust_env=False
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unavailable(f"The runtime at {self._url} does not answer: {error}") from None
        kind = response.headers.get("content-type", "")
        if kind.startswith("application/problem+json"):
            raise SimdeongError(response.json()["detail"])
        if not (response.is_success and kind.startswith("application/json")):
            raise Unavailable(f"{self._url} answered {response.status_code}, but not as Simdeong.")
        return response.text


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
