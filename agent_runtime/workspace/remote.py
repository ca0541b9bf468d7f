"""The team's repository, as the runtime reaches it. Credentials are used here and nowhere else."""

import base64
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from agent_runtime.core.config.projects import GitHub
from agent_runtime.core.errors import Conflict

# What git, ssh and credential helpers need to find the operator's own set-up.
_PASSED_ON = (
    *("HOME", "PATH", "USER", "LOGNAME", "XDG_", "DBUS_", "SSH_", "SSL_", "CURL_CA_", "KRB5"),
    *("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_CONFIG_", "GH_", "GITHUB_", "GCM_", "AWS_"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
)

_REMEDIES = {
    "currently checked out": (
        "That branch is checked out there, and Simdeong never touches a working tree. "
        'Use land = "branch", or point repo at a bare repository.'
    ),
    "protected branch": 'The branch is protected. Use land = "pull_request".',
    "declined": "A hook or a rule of the repository refused it.",
}


class PushRefused(Conflict):
    code = "push_refused"

    def __init__(self, branch: str, said: str) -> None:
        remedy = next(
            (remedy for sign, remedy in _REMEDIES.items() if sign in said.lower()),
            "Check that the repository is reachable and that the runtime may write to it.",
        )
        super().__init__(f"Could not push to {branch}. {remedy}\ngit said: {said[-600:]}")


def credentials(source: str, environment: Mapping[str, str], github: GitHub) -> dict[str, str]:
    """The environment for fetch and push. The GitHub token goes only to GitHub's own host."""
    variables = {k: v for k, v in environment.items() if k.upper().startswith(_PASSED_ON)}
    variables["GIT_TERMINAL_PROMPT"] = "0"
    host = urlsplit(github.api_url).netloc.removeprefix("api.")
    if source.startswith(f"https://{host}/") and (token := environment.get(github.token_env)):
        pair = base64.b64encode(f"x-access-token:{token.strip()}".encode()).decode()
        count = int(variables.get("GIT_CONFIG_COUNT") or 0)
        variables["GIT_CONFIG_COUNT"] = str(count + 1)
        variables[f"GIT_CONFIG_KEY_{count}"] = f"http.https://{host}/.extraHeader"
        variables[f"GIT_CONFIG_VALUE_{count}"] = f"Authorization: Basic {pair}"
    return variables


def local_stamp(source: str, branch: str) -> object | None:
    """A value that changes when a local repository's branch moves. None if only git can tell."""
    if not Path(source).is_absolute():
        return None
    folder = Path(source, ".git") if Path(source, ".git").exists() else Path(source)
    try:
        try:
            loose = (folder / "refs/heads" / branch).read_bytes()
        except FileNotFoundError:
            packed = (folder / "packed-refs").stat()
            return packed.st_ino, packed.st_size, packed.st_mtime_ns
    except OSError:
        return None
    return None if loose.startswith(b"ref:") else loose
