"""The team's repository, as the runtime reaches it. Credentials are used here and nowhere else."""

import base64
import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agent_runtime.core.errors import ConfigError, Conflict, Invalid, NotFound, Unavailable
from agent_runtime.core.sentences import Sentence, joined, say
from agent_runtime.forges.credentials import Credentials
from agent_runtime.workspace.git import Git, GitError, Output, with_settings, without_credentials

# What git, ssh and credential helpers need to find the operator's own set-up.
_PASSED_ON = (
    *("HOME", "PATH", "USER", "LOGNAME", "XDG_", "DBUS_", "SSH_", "SSL_", "CURL_CA_", "KRB5"),
    *("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_CONFIG_", "GH_", "GITHUB_", "GCM_", "AWS_"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
)

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow")
_NETWORK_PROTOCOLS = "https:http:ssh:git"
# A URL, or `user@host:path`. Neither can be taken for an option, or for a remote helper's name.
_ON_A_HOST = re.compile(
    r"(?P<host>(?:https?|ssh|git)://[\w\[][^/]*(?:/|$)|(?:\w[\w.-]*@)?\w[\w.-]*:(?!:|//))"
    r"(?P<path>.*)"
)

# The first sign that a refusal has picks its remedy.
_REMEDIES = {
    "currently checked out": "checked_out",
    "cannot contain secrets": "secret",
    "create or update workflow": "workflows",
    "through a pull request": "protected",
    "through the merge queue": "protected",
    "required status check": "protected",
    "cannot update this protected ref": "protected",
    "must have verified signatures": "signatures",
    "must not contain merge commits": "linear",
    "creations being restricted": "name",
    "branch name must": "name",
    "protected branch": "protected",
    "rule violations": "rule",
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
NO_ACCESS = re.compile(
    r"(?i)(returned error:|HTTP) 4(?!08|25|29)\d\d|authentication failed|could not read username"
    r"|could not read password|permission\b.*\bdenied|access denied|host key verification failed"
    r"|not allowed to|read[ -]only|repository.* not found|does not appear to be a git repository"
)


class PushRefused(Conflict):
    code = "push_refused"

    def __init__(self, branch: str, said: str = "", *, remedy: Sentence) -> None:
        refused = say("git_error.push.refused", branch=branch, remedy=remedy)
        super().__init__(joined(refused, said and _git_said(said), by="\n"))


@dataclass(frozen=True)
class Remote:
    source: str
    branch: str | None
    """The project's own. None for a submodule, whose address comes from a file."""
    environment: Mapping[str, str] = field(repr=False)
    credentials: Credentials

    async def variables(self, *, refused: bool = False) -> dict[str, str]:
        """The environment for one fetch or push. Do not keep it: an App's token expires."""
        variables = {
            name: value
            for name, value in self.environment.items()
            if name.upper().startswith(_PASSED_ON) and name != self.credentials.withheld
        }
        variables["GIT_TERMINAL_PROMPT"] = "0"
        if self.branch is None:
            local = ":file" if is_local(self.source) else ""
            variables["GIT_ALLOW_PROTOCOL"] = _NETWORK_PROTOCOLS + local
        site = self.credentials.site_of(self.source)
        if not (site and (token := await self.credentials.token(refused=refused))):
            return variables
        pair = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        settings = {f"http.{site}.extraHeader": f"Authorization: Basic {pair}"}
        if authorities := self.environment.get("SSL_CERT_FILE"):
            # The forge's API trusts them, but git does not read this variable. Its own outranks it.
            settings[f"http.{site}.sslCAInfo"] = authorities
        return with_settings(variables, settings)

    async def refs(self, git: Git, pattern: str) -> dict[str, str]:
        """Git matches the end of a name, so this can hold more than was asked for."""
        listing = await self.text(git, "ls-remote", "--", self.source, pattern)
        return {name: oid for oid, name in re.findall(r"(?m)^(\w+)\t(.+)$", listing)}

    async def fetch_tip(self, git: Git, ref: str) -> str | None:
        if tip := (await self.refs(git, ref)).get(ref):
            whole = ("rev-list", "--quiet", "--objects", tip, "--not", "--all", "--alternate-refs")
            if (await git.attempt(*whole)).status:
                await self.fetch(git, ref)
                if (await git.attempt("cat-file", "-e", tip)).status:
                    raise Unavailable(say("branch.moved_during_fetch"))
        return tip

    async def fetch(self, git: Git, *specs: str, options: Iterable[str] = ()) -> None:
        await self.text(git, *_FETCH, *options, "--", self.source, *specs)

    async def text(self, git: Git, *arguments: str) -> str:
        output = await self._attempt(git, *arguments)
        if not output.status:
            return os.fsdecode(output.stdout)
        source = without_credentials(self.source)
        if "couldn't find remote ref" in output.stderr and self.branch is not None:
            raise ConfigError(say("git_error.no_branch", source=source, branch=self.branch))
        if "does not appear to be a git repository" in output.stderr and self.branch is not None:
            raise ConfigError(say("git_error.no_repository", source=source))
        raise Unavailable(say("git_error.fetch_failed", source=source, output=output.stderr))

    async def pin(self, git: Git, commit: str) -> None:
        """Fetches and keeps one commit, without its history if the source allows that."""
        ref, folder = f"refs/pinned/{commit}", git.folder
        if not (await git.attempt("rev-parse", "--verify", ref)).status:
            return
        if not self.source:
            raise Unavailable(say("git_error.not_fetched"))
        (folder / "shallow.lock").unlink(missing_ok=True)  # Left by a crash.
        try:
            await self.fetch(git, commit, options=["--depth=1"])
        except Unavailable as error:
            if not re.search("unadvertised|not our ref|dumb http", str(error)):
                raise
            whole = ["--unshallow"] if (folder / "shallow").exists() else []
            specs = (f"+refs/{kind}/*:refs/source/{kind}/*" for kind in ("heads", "tags"))
            await self.fetch(git, *specs, options=["--prune", *whole])
        if (await git.attempt("update-ref", ref, f"{commit}^{{commit}}")).status:
            raise NotFound(
                say(
                    "git_error.no_commit",
                    source=without_credentials(self.source),
                    commit=commit[:12],
                )
            )

    async def push(self, git: Git, commit: str, branch: str, lease: str | None) -> None:
        """Raises as `Repository.push` does."""
        ref = f"refs/heads/{branch}"
        options = [] if lease is None else [f"--force-with-lease={ref}:{lease}"]
        command = ("push", "--porcelain", *options, "--", self.source, f"{commit}:{ref}")
        try:
            output = await self._attempt(git, *command)
        except GitError as unanswered:
            later = say("git_error.push.later", branch=branch, cause=unanswered.message)
            raise Unavailable(later) from unanswered
        if output.status:
            raise _push_error(branch, output, is_main=branch == self.branch)

    async def _attempt(self, git: Git, *arguments: str) -> Output:
        """Runs a command that reaches the source, and again if a refused token has a successor."""
        variables = await self.variables()
        output = await Git(git.folder, variables).attempt(*arguments)
        denied = output.status and NO_ACCESS.search(output.stderr)
        if denied and (renewed := await self.variables(refused=True)) != variables:
            return await Git(git.folder, renewed).attempt(*arguments)
        return output


def _push_error(branch: str, output: Output, *, is_main: bool) -> PushRefused | Unavailable:
    """Why `git push --porcelain` failed. Unless the remote said no, another try may succeed."""
    if rejected := _REJECTED.search(output.stdout.decode(errors="replace")):
        said, refused = f"{output.stderr}\n{rejected[1]}", not _SERVER_FAULT.search(rejected[1])
    else:
        said, refused = output.stderr, bool(NO_ACCESS.search(output.stderr))
    said = without_credentials(said)
    if not refused:
        return Unavailable(say("git_error.push.later", branch=branch, cause=_git_said(said)))
    cause = next((name for sign, name in _REMEDIES.items() if sign in said.lower()), "access")
    if cause == "protected" and not is_main:
        cause = "rule"  # To land by pull request is no way out: this is its branch.
    return PushRefused(branch, said, remedy=say(f"git_error.push.remedy.{cause}"))


def _git_said(output: str) -> Sentence:
    return say("git_error.said", output=output[-600:])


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
