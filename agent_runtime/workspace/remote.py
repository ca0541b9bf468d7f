"""The team's repository, as the runtime reaches it. Credentials are used here and nowhere else."""

import base64
import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from agent_runtime.core.config.projects import GitHub
from agent_runtime.core.errors import Conflict, Invalid, Unavailable
from agent_runtime.core.sentences import Sentence, joined, say
from agent_runtime.workspace.git import Output, with_settings, without_credentials

# What git, ssh and credential helpers need to find the operator's own set-up.
_PASSED_ON = (
    *("HOME", "PATH", "USER", "LOGNAME", "XDG_", "DBUS_", "SSH_", "SSL_", "CURL_CA_", "KRB5"),
    *("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_CONFIG_", "GH_", "GITHUB_", "GCM_", "AWS_"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
)

NETWORK_PROTOCOLS = "https:http:ssh:git"
# A URL, or `user@host:path`. Neither can be taken for an option, or for a remote helper's name.
_ON_A_HOST = re.compile(
    r"(?P<host>(?:https?|ssh|git)://[\w\[][^/]*(?:/|$)|(?:\w[\w.-]*@)?\w[\w.-]*:(?!:|//))"
    r"(?P<path>.*)"
)

_REMEDIES = {
    "currently checked out": "checked_out",
    "protected branch": "protected",
    "declined": "declined",
    "stale info": "moved",
}
# The line of `git push --porcelain` for a ref that git or the remote turned down.
_REJECTED = re.compile(r"(?m)^!\t[^\t]*\t(\[(?:remote )?rejected\].*)")
# The reasons that a server gives for a rejection when the fault is its own.
_SERVER_FAULT = re.compile(
    r"(?i)\((unpacker error|internal server error|fatal error in commit_refs"
    r"|unable to migrate objects.*)\)$"
)
# Access is denied before any ref is discussed, so only the transport's message tells of it.
_NO_ACCESS = re.compile(
    r"(?i)(returned error:|HTTP) 4(?!08|25|29)\d\d|authentication failed|could not read username"
    r"|could not read password|permission\b.*\bdenied|access denied|host key verification failed"
    r"|not allowed to|read[ -]only|repository.* not found|does not appear to be a git repository"
)


class PushRefused(Conflict):
    code = "push_refused"

    def __init__(self, branch: str, said: str = "", *, remedy: Sentence | None = None) -> None:
        cause = next((name for sign, name in _REMEDIES.items() if sign in said.lower()), "access")
        remedy = remedy or say(f"git_error.push.remedy.{cause}")
        refused = say("git_error.push.refused", branch=branch, remedy=remedy)
        super().__init__(joined(refused, said and _git_said(said), by="\n"))


def push_error(branch: str, output: Output) -> PushRefused | Unavailable:
    """Why `git push --porcelain` failed. Unless the remote said no, another try may succeed."""
    if rejected := _REJECTED.search(output.stdout.decode(errors="replace")):
        said, refused = f"{output.stderr}\n{rejected[1]}", not _SERVER_FAULT.search(rejected[1])
    else:
        said, refused = output.stderr, bool(_NO_ACCESS.search(output.stderr))
    if refused:
        return PushRefused(branch, without_credentials(said))
    return Unavailable(
        say("git_error.push.later", branch=branch, cause=_git_said(without_credentials(said)))
    )


def _git_said(output: str) -> Sentence:
    return say("git_error.said", output=output[-600:])


def credentials(source: str, environment: Mapping[str, str], github: GitHub) -> dict[str, str]:
    """The environment for fetch and push. The GitHub token goes only to GitHub's own host."""
    variables = {k: v for k, v in environment.items() if k.upper().startswith(_PASSED_ON)}
    variables["GIT_TERMINAL_PROMPT"] = "0"
    host = urlsplit(github.api_url).netloc.removeprefix("api.")
    if source.startswith(f"https://{host}/") and (token := environment.get(github.token_env)):
        pair = base64.b64encode(f"x-access-token:{token.strip()}".encode()).decode()
        header = {f"http.https://{host}/.extraHeader": f"Authorization: Basic {pair}"}
        return with_settings(variables, header)
    return variables


def is_local(address: str) -> bool:
    return address.startswith(("/", "file://"))


def resolved(address: str, source: str) -> str:
    """Resolves a URL from a file of the repository at `source`. Raises if it may not be used.

    Only a local repository may name another local one.
    """
    found = address
    if address.startswith(("./", "../")):
        if is_local(source):
            scheme, _, path = source.rpartition("://")
            found = (scheme and "file://") + os.path.normpath(f"{path}/{address}")
        elif parts := _ON_A_HOST.fullmatch(source):
            path = os.path.normpath(f"{parts['path'] or '.'}/{address}")
            found = "" if path.startswith("..") else parts["host"] + path
    on_a_host = _ON_A_HOST.fullmatch(found) and not found.lower().startswith("file:")
    if found.isprintable() and (on_a_host or (is_local(found) and is_local(source))):
        return found
    raise Invalid(say("git_error.address_not_used", address=without_credentials(address)[:200]))


def local_folder(source: str) -> Path | None:
    """The git directory of a source that is a path."""
    if not Path(source).is_absolute():
        return None
    return Path(source, ".git") if Path(source, ".git").exists() else Path(source)


def local_stamp(source: str, branch: str) -> object | None:
    """A value that changes when a local repository's branch or tags move.

    None if only git can tell.
    """
    if not (folder := local_folder(source)):
        return None
    loose, packed = b"", None
    try:
        with contextlib.suppress(FileNotFoundError):
            loose = (folder / "refs/heads" / branch).read_bytes()
        with contextlib.suppress(FileNotFoundError):
            status = (folder / "packed-refs").stat()
            packed = status.st_ino, status.st_size, status.st_mtime_ns
        # Git renames a ref into place, which changes its folder's mtime.
        tags = [Path(name).stat().st_mtime_ns for name, _, _ in os.walk(folder / "refs/tags")]
    except OSError:
        return None
    return (loose, packed, tags) if (loose or packed) and not loose.startswith(b"ref:") else None
