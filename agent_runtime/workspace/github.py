"""Pull requests, through GitHub's REST API."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

from agent_runtime.core.config import Project
from agent_runtime.core.errors import ConfigError, Conflict, Unavailable
from agent_runtime.core.sentences import say
from agent_runtime.workspace.repository import Repository

_IN_URL = re.compile(r"(?:\w+://[^/]+/|[^/]+:)([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_LONGEST_BODY = 60_000


@dataclass(frozen=True)
class Pulls:
    api_url: str
    name: str
    """`owner/repository`."""
    token_env: str
    token: str = field(repr=False)

    @classmethod
    def of(cls, repository: Repository, project: Project) -> Self:
        github, in_url = project.github, _IN_URL.fullmatch(repository.source)
        name = github.repository or (in_url[1] if in_url else "")
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
            raise ConfigError(say("git_error.github.no_repository"))
        token = repository.environment.get(github.token_env, "").strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise ConfigError(say("git_error.github.no_token", variable=github.token_env))
        return cls(github.api_url.rstrip("/"), name, github.token_env, token)

    async def find(self, branch: str) -> tuple[str, str] | None:
        """The URL and head commit of the branch's pull request, whether open or closed."""
        head = f"{self.name.partition('/')[0]}:{branch}"
        pulls = await self._call("GET", params={"head": head, "state": "all"})
        return (pulls[0]["html_url"], pulls[0]["head"]["sha"]) if pulls else None

    async def open(self, branch: str, base: str, title: str, body: str) -> str:
        fields = {"head": branch, "base": base, "title": title, "body": body[-_LONGEST_BODY:]}
        try:
            return str((await self._call("POST", json=fields))["html_url"])
        except (Conflict, Unavailable):
            # It may exist anyway: a response can be lost, and a second attempt is refused.
            if found := await self.find(branch):
                return found[0]
            raise

    async def _call(self, method: str, **request: Any) -> Any:
        import httpx

        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self.token}",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        url = f"{self.api_url}/repos/{self.name}/pulls"
        try:
            async with httpx.AsyncClient(timeout=30, follow_redirects=True) as client:
                response = await client.request(method, url, headers=headers, **request)
            if response.is_success:
                return response.json()
        except (httpx.HTTPError, ValueError) as error:
            raise Unavailable(say("git_error.github.no_answer", cause=repr(error))) from error
        status = response.status_code
        said = say(
            "git_error.github.answered",
            status=status,
            repository=self.name,
            output=response.text[:300],
        )
        if status >= 500 or status == 429 or "rate limit" in response.text:
            raise Unavailable(said)
        if status in (401, 403, 404):
            raise ConfigError(
                say("git_error.github.token_refused", cause=said, variable=self.token_env)
            )
        raise Conflict(said)
