"""Exposes host programs to a sandbox, each with its interpreter and its installed libraries."""

import fnmatch
import os
import re
from pathlib import Path

from agent_runtime.engines.host_files import HostFiles, is_executable, read, real

_FOLDERS = ("bin", "sbin", "libexec")
_LIBRARIES = ("lib", "lib64", "libexec", "include")
_PARTS = (*_LIBRARIES, "share")
# The parts that these installations need instead of `_PARTS`, keyed by a path that identifies each.
_KINDS = {
    "pyvenv.cfg": ("lib", "lib64", "pyvenv.cfg"),
    "conda-meta": (*_PARTS, "*-conda*-linux-*", "compiler_compat", "go", "ssl"),
    "pkg/tool": ("api", "go.env", "lib", "misc", "pkg", "src", "VERSION"),  # Go
    "release": (*_PARTS, "conf", "jmods", "jre", "release"),  # a JDK
    "bin/m2.conf": ("boot", "conf", "lib"),  # Maven
    "host/fxr": ("host", "packs", "sdk", "sdk-manifests", "shared", "templates"),  # .NET
}
_COMPANIONS = re.compile(r"m2\.conf|.*\.(jar|js|cjs|mjs|so)")
_SECRETS = re.compile(
    r"\.env(\..*|rc)?|(?!go\.env).*\.(env|key|p12|pfx)|id_(rsa|dsa|ecdsa|ed25519).*|private"
    r"|credentials(\.(toml|json|ya?ml|ini))?|\.(netrc|pypirc|git-credentials)"
    r"|\.?(npmrc|condarc|mambarc)|pip\.conf|settings\.xml|pipx_metadata\.json|uv-receipt\.toml"
)
# After `#!`, or after `exec` in a wrapper, which pip writes where a path is long or has spaces.
_STARTED = re.compile(r"""(?:\A#!|\bexec'? ) *(?:"(/[^"$]+)"|'(/[^']+)'|(/\S+))""")
_DISTRIBUTION = frozenset(map(Path, ("/usr/bin", "/usr/sbin", "/bin", "/sbin")))
_HEAD = 1024


class Programs:
    def __init__(self, files: HostFiles) -> None:
        self._files = files
        self._seen: set[tuple[str, Path]] = set()

    def add_folder(self, path: Path) -> bool:
        """Exposes only the programs in a folder. False if the folder is missing or private."""
        self._files.watch(path)
        if (folder := self._files.follow(path)) is None:
            return False
        if not self._is_new("folder", folder):
            return True
        names = self._files.names(folder)
        if self._files.is_shown(folder):
            self._hide_secrets(folder)
            if folder in _DISTRIBUTION or not self._files.is_system(folder):
                # There are many, and their files are already visible, unless one links elsewhere.
                names = [name for name in names if _links_elsewhere(f"{folder}/{name}")]
        else:
            self._show_programs(folder)
        for name in names:
            self.add_program(folder / name)
        self._add_surroundings(folder)
        return True

    def add_program(self, path: Path) -> None:
        if not self._is_new("program", path) or not _is_program(path):
            return
        if os.path.lexists(path.parent.parent / "pyvenv.cfg"):
            # A virtualenv's Python is a link that leads out of it.
            self.add_installation(path.parent.parent)
        program = self._files.follow(path)
        if program is None or program.parent in _DISTRIBUTION:
            return
        self._files.show(program)
        self._add_surroundings(program.parent)
        if (head := read(program, _HEAD)).startswith("#!"):
            for started in _STARTED.findall(head):
                self.add_program(Path("".join(started)))

    def add_installation(self, path: Path) -> None:
        """`path` is what build tools call a prefix: the folder that holds `bin` and `lib`."""
        prefix = self._files.follow(path)
        if prefix is None or not self._is_new("installation", prefix):
            return
        if self._files.is_too_broad(prefix):
            return
        for folder in (prefix, prefix / "bin", prefix / "etc", prefix / "conf"):
            self._hide_secrets(folder)
        if self._files.is_shown(prefix) or os.path.lexists(prefix / ".git"):
            return
        names = self._files.names(prefix)
        parts = [name for part in _parts(prefix) for name in fnmatch.filter(names, part)]
        for name in parts:
            self._files.show(prefix / name)
            self._hide_secrets(prefix / name)
        if home := re.search(r"^home *= *(/.*)", read(prefix / "pyvenv.cfg"), re.MULTILINE):
            # A virtualenv made with `--copies` has no link to its base Python.
            self.add_program(Path(home[1], "python3"))
        elif parts and prefix.name != ".local":
            # A compiler or an interpreter calls the programs that were installed with it.
            self.add_folder(prefix / "bin")

    def _show_programs(self, folder: Path) -> None:
        names = self._files.names(folder)
        kept = {name for name in names if _COMPANIONS.fullmatch(name) or _is_program(folder / name)}
        self._files.show_only(folder, kept)

    def _add_surroundings(self, folder: Path) -> None:
        if not self._is_new("surroundings", folder):
            return
        if trees := [up for up in (folder, *folder.parents) if up.name == "node_modules"]:
            self._files.show(trees[-1])
            for up in (folder, folder.parent):
                self._hide_secrets(up)
        elif kegs := [up for up in folder.parents if up.name == "Cellar"]:
            # Homebrew's programs find each other's libraries, and their loader, through links.
            for name in ("Cellar", "opt", "lib"):
                self._files.show(kegs[-1].with_name(name))
        else:
            self.add_installation(folder.parent if folder.name in _FOLDERS else folder)

    def _hide_secrets(self, folder: Path) -> None:
        """Secret files read as empty, since a tool may fail on a config that it cannot open."""
        if folder in _DISTRIBUTION or not os.path.lexists(folder):
            return
        for name in self._files.names(folder):
            is_key = name.endswith(".pem") and holds_key(read(folder / name))
            if is_key or _SECRETS.fullmatch(name):
                self._files.replace(folder / name, "<settings/>" if name.endswith(".xml") else "")

    def _is_new(self, step: str, path: Path) -> bool:
        new = (step, path) not in self._seen
        self._seen.add((step, path))
        return new


def holds_key(text: str) -> bool:
    return "PRIVATE KEY-----" in text


def _parts(prefix: Path) -> tuple[str, ...]:
    if prefix.name == ".local":
        # Its `share` is where programs keep their logins.
        return _LIBRARIES
    return next((parts for sign, parts in _KINDS.items() if os.path.lexists(prefix / sign)), _PARTS)


def _is_program(path: Path) -> bool:
    """The executable bit is not enough: after `chmod +x *`, keys are executable too."""
    name = real(path).name if os.path.islink(path) else path.name  # noqa: PTH114 (never raises)
    if not is_executable(path) or _SECRETS.fullmatch(name):
        return False
    head = read(path, _HEAD)
    return head.startswith(("#!", "\x7fELF")) or not (path.suffix or holds_key(head))


def _links_elsewhere(path: str) -> bool:
    try:
        target = os.readlink(path)  # noqa: PTH115 (a Path costs more than the call)
    except OSError:
        return False
    return target.startswith("/") and not target.startswith(("/usr/", "/etc/", "/bin/", "/lib/"))
