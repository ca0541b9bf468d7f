"""Builds the bubblewrap arguments that decide which files a sandbox sees."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent_runtime.core.view import Mount

HOME = "/home/agent"
"""The home folder of commands. It starts empty, and is discarded with the sandbox."""
SCRATCH = ("/tmp", HOME, "/dev/shm")
"""The folders that are kept in memory."""
EMPTY_FOLDER = ("--size", str(2**20), "--tmpfs")
"""Covers the folder named next. It is small, since it can be written and is kept in memory."""

_SYSTEM = ("/usr", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
PROGRAMS = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
# Only these parts of /etc are mounted: it also holds passwords, private keys and registry tokens.
_ETC = (
    *("hosts", "resolv.conf", "nsswitch.conf", "gai.conf", "services", "protocols"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("ld.so.cache", "alternatives", "localtime", "os-release", "mime.types", "fonts"),
    *("java*", "maven/m2.conf", "maven/logging", "python3*"),
)


def system_paths() -> list[str]:
    """The host paths that every sandbox sees, read-only."""
    return [*_SYSTEM, *(str(path) for name in _ETC for path in Path("/etc").glob(name))]


def scratch_arguments(size: int) -> Iterator[str]:
    """These come first. /dev is kept in memory too, and takes no size, so it is read-only."""
    yield from ("--proc", "/proc", "--dev", "/dev")
    for folder in SCRATCH:
        yield from ("--size", str(size), "--tmpfs", folder)
    yield from ("--remount-ro", "/dev")


def system_arguments(paths: Sequence[str]) -> Iterator[str]:
    for path in paths:
        if path in _SYSTEM and Path(path).is_symlink():
            yield from ("--symlink", str(Path(path).readlink()), path)
        else:
            yield from ("--ro-bind-try", path, path)


def mount_arguments(mount: Mount, hidden: Sequence[Path]) -> Iterator[str]:
    """The arguments that bind the mount, and cover the `hidden` paths inside it."""
    source = mount.source.resolve()
    yield from ("--bind" if mount.writable else "--ro-bind", str(source), mount.target)
    inside = [path for path in hidden if source in path.parents]
    for path in inside:
        if any(other in path.parents for other in inside):
            continue
        yield from cover_arguments(path, str(mount.target / path.relative_to(source)))


def cover_arguments(path: Path, target: str) -> Iterator[str]:
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where we may not look)
        yield from (*EMPTY_FOLDER, target)
    elif os.path.lexists(path):
        yield from ("--ro-bind", os.devnull, target)


def private_home() -> list[Path]:
    """The user's home, unless it is a service account's placeholder such as /usr/sbin."""
    home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises for a user without a name)
    return [] if home in ("~", *PROGRAMS) else [Path(home)]
