"""What a project's config gives to code that nobody on the team has vouched for."""

import re
from typing import Any, Self

from agent_runtime.core import hosts
from agent_runtime.core.config import Project, Worker

_PATH = r"(\$PATH|\$\{PATH\}|\.|(\.\.?|/srv/ws|/tmp|/home/agent)(/[\w.-]+)*)"
# A secret has no shape to look for, so a value passes only if it is plainly something else.
_HARMLESS = re.compile(
    rf"|\*|[0-9]{{1,5}}|(?i:true|false|on|off|yes|no|test|development|production|utc)"
    rf"|{_PATH}(:{_PATH})*"
    r"|[a-z][a-z0-9+]*://(\w+@)?(localhost|127\.0\.0\.1)(:[0-9]+)?(/\w*)?"
)


class Restricted(Worker):
    """A worker without its secrets, mounts, MCP servers and network."""

    configured: Worker

    def for_setup(self, *, on_the_branch: bool) -> Self:
        """A `setup` that runs only the branch's own files keeps its tokens, which are purged from
        what it leaves. Nothing would purge a copy of a variable or of a mounted file."""
        kept = ("setup_secrets", "setup_hosts", "setup_network", "hosts", "network")
        given = {name: getattr(self.configured, name) for name in kept}
        return self.model_copy(update=given) if on_the_branch else self

    @property
    def public_hosts(self) -> tuple[str, ...]:
        """What its `setup` reaches beyond `setup_hosts`, and only at public addresses."""
        given = self.configured
        anywhere = given.network or given.setup_network
        return (hosts.ANY,) if anywhere else (*given.hosts, *given.setup_hosts)

    @property
    def withheld(self) -> list[str]:
        """The settings that its commands lack, as the config spells them."""
        return self._lacking("mounts", "network", "hosts")

    @property
    def withheld_from_setup(self) -> list[str]:
        return self._lacking("mounts", "setup_secrets")

    def _lacking(self, *keys: str) -> list[str]:
        given = self.configured
        variables = (f"env.{name}" for name in given.env if name not in self.env)
        return [*variables, *(key for key in keys if getattr(given, key) != getattr(self, key))]


def restricted(project: Project) -> Project:
    workers = {name: restricted_worker(each) for name, each in project.workers.items()}
    return project.model_copy(update={"workers": workers})


def restricted_worker(given: Worker) -> Restricted:
    env = {
        name: value
        for name, value in given.env.items()
        if name == "PATH" or name in given.public_env or _HARMLESS.fullmatch(value)
    }
    kept = {
        "env": env,
        "mounts": tuple(path for path in given.mounts if path in given.public_mounts),
        "setup_hosts": tuple(h for h in given.setup_hosts if hosts.split(h)[0] != hosts.ANY),
    }
    gone = {"mcp": (), "setup_secrets": (), "hosts": (), "network": False, "setup_network": False}
    fields: dict[str, Any] = {**dict(given), **kept, **gone}
    return Restricted.model_construct(**fields, configured=given)
