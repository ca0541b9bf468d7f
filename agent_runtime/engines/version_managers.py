"""Exposes version managers. Their shims pick a program at run time, so no symlink leads to it."""

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_runtime.engines.host_files import HostFiles, is_executable, is_folder, real
from agent_runtime.engines.host_programs import Programs

_PYENV_SHIM = Path(__file__).with_name("pyenv_shim.sh")


@dataclass(frozen=True)
class Manager:
    program: str
    variable: str
    """The environment variable that names its root folder."""
    places: tuple[str, ...]
    """The default roots, for when the variable is unset."""
    parts: tuple[str, ...]
    """Globs of the root's entries that a sandbox sees."""
    versions: str = ""
    """A glob from the root to each installed version."""
    selection: str = ""
    """The file in the root that names the default version."""
    scratch: tuple[str, ...] = ()
    """Folders in the root that the manager would try to create. They appear empty."""
    exported: bool = True
    """False if it needs a writable root. With `variable` unset, it uses the sandbox's home."""


def _like_pyenv(name: str) -> Manager:
    parts = ("libexec", "plugins", f"{name}.d", "shims", "version", "versions")
    return Manager(name, f"{name.upper()}_ROOT", (f"~/.{name}",), parts, "versions/*", "version")


def _data(name: str) -> tuple[str, ...]:
    return f"$XDG_DATA_HOME/{name}", f"~/.local/share/{name}"


_MANAGERS = (
    *map(_like_pyenv, ("pyenv", "rbenv", "nodenv")),
    Manager(
        "rustup",
        "RUSTUP_HOME",
        ("~/.rustup",),
        ("settings.toml", "toolchains"),
        "toolchains/*",
        "settings.toml",
        scratch=("update-hashes",),
    ),
    Manager(
        "mise", "MISE_DATA_DIR", _data("mise"), ("installs", "plugins", "shims"), "installs/*/*"
    ),
    Manager(
        "asdf",
        "ASDF_DATA_DIR",
        ("~/.asdf",),
        ("bin", "installs", "lib", "plugins", "shims", "version.txt"),
        "installs/*/*",
    ),
    Manager(
        "volta",
        "VOLTA_HOME",
        ("~/.volta",),
        ("layout.v*", "tools"),
        "tools/image/*/*",
        "tools/user/platform.json",
    ),
    Manager("uv", "UV_PYTHON_INSTALL_DIR", _data("uv/python"), (".",), "*-*", exported=False),
    Manager("pnpm", "PNPM_HOME", _data("pnpm"), (".tools", "global"), exported=False),
)


@dataclass(frozen=True)
class Installed:
    manager: Manager
    root: Path
    versions: tuple[Path, ...]
    selection: str


def add(files: HostFiles, programs: Programs, folders: Sequence[Path]) -> Iterator[Installed]:
    """Exposes and yields the managers that a `PATH` of these folders uses."""
    for manager in _MANAGERS:
        if (root := _root(manager, files, folders)) is None:
            continue
        names = [".", *files.names(root)]
        for part in manager.parts:
            for name in fnmatch.filter(names, part):
                files.show(root / name)
        for name in manager.scratch:
            files.add_empty(real(root) / name)
        versions = tuple(_matches(files, root, manager.versions)) if manager.versions else ()
        for version in versions:
            programs.add_installation(version)
        if is_executable(root / "libexec/pyenv") and is_executable(_PYENV_SHIM):
            for name in {"python", "python3"}.intersection(files.names(root / "shims")):
                files.stand_in(real(root / "shims") / name, _PYENV_SHIM)
        selection = files.settings(f"{root}/{manager.selection}") if manager.selection else ""
        yield Installed(manager, root, versions, selection)


def _root(manager: Manager, files: HostFiles, folders: Sequence[Path]) -> Path | None:
    # Under a service manager, the shims on PATH may be the only sign of where the root is.
    default = manager.places[-1].removeprefix("~")
    named = [folder.parent for folder in folders if str(folder).endswith(f"{default}/shims")]
    first, *others = map(files.locate, (f"${manager.variable}", *manager.places))
    on_path = any(is_executable(f"{folder}/{manager.program}") for folder in folders)
    for root in filter(None, (first, *named, *others)):
        if on_path or any(folder.is_relative_to(root) for folder in folders):
            files.watch(root)
            if is_folder(root) and files.follow(root):
                return root
    return None


def _matches(files: HostFiles, folder: Path, glob: str) -> Iterator[Path]:
    first, _, rest = glob.partition("/")
    for name in fnmatch.filter(files.names(folder), first):
        if is_folder(path := folder / name) and not name.startswith("."):
            yield from _matches(files, path, rest) if rest else [path]
