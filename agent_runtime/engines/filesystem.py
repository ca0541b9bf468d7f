"""The files that a sandbox shows, as arguments for bubblewrap."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent_runtime.core.view import Mount

HOME = "/home/agent"
"""The home of commands: empty at the start, and gone at the end."""

_SYSTEM = ("/usr", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_PROGRAMS = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
# /etc is shown by name, since it also holds passwords, private keys and registries' tokens.
_ETC = (
    *("hosts", "resolv.conf", "nsswitch.conf", "gai.conf", "services", "protocols"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("ld.so.cache", "alternatives", "localtime", "os-release", "mime.types", "fonts"),
    *("java*", "maven/m2.conf", "maven/logging", "python3*"),
)


def search_path() -> str:
    """Our own Python, then as much of our PATH as a sandbox shows."""
    ours = os.environ.get("PATH", "").split(os.pathsep)
    shown = (folder for folder in ours if _is_system(Path(folder)))
    return os.pathsep.join(dict.fromkeys((f"{_python()}/bin", *shown, *_PROGRAMS)))


def system_arguments(hidden: Sequence[Path]) -> Iterator[str]:
    yield from ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", HOME)
    for folder in map(Path, _SYSTEM):
        if folder.is_symlink():
            yield from ("--symlink", str(folder.readlink()), str(folder))
        elif folder.is_dir():
            yield from mount_arguments(Mount(folder, str(folder)), hidden)
    for path in (path for pattern in _ETC for path in Path("/etc").glob(pattern)):
        yield from ("--ro-bind-try", str(path), str(path))
    # pyenv and uv keep Python in the user's home, of which nothing else may show.
    python = _python()
    if not _is_system(python) or any(python.is_relative_to(path) for path in hidden):
        for part in ("bin", "lib", "include"):
            yield from ("--ro-bind-try", str(python / part), str(python / part))


def mount_arguments(mount: Mount, hidden: Sequence[Path]) -> Iterator[str]:
    """Shows the mount, and covers whatever is hidden inside it."""
    source = mount.source.resolve()
    yield from ("--bind" if mount.writable else "--ro-bind", str(source), mount.target)
    inside = [path for path in hidden if source in path.parents]
    for path in inside:
        if any(other in path.parents for other in inside):
            continue
        target = str(mount.target / path.relative_to(source))
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where we may not look)
            yield from ("--tmpfs", target)
        elif os.path.lexists(path):
            yield from ("--ro-bind", os.devnull, target)


def private_home() -> list[Path]:
    """The user's home, unless it is a service account's stand-in such as /usr/sbin."""
    home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises for a user without a name)
    return [] if home in ("~", *_PROGRAMS) else [Path(home)]


def _python() -> Path:
    return Path(sys.base_prefix).resolve()


def _is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _SYSTEM)
