"""The AppArmor profile that lets the sandbox start where user namespaces are restricted."""

import contextlib
import os
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from agent_runtime.core.sentences import Sentence, say

FILE = Path("/etc/apparmor.d/simdeong")
SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

_HEADER = """\
# Lets Simdeong's bubblewrap create user namespaces. It confines nothing: the sandbox does that.
# Written by `simdeong apparmor`. Write it again if Simdeong moves, or its Python is upgraded.

abi <abi/4.0>,
"""
_PROFILE = """
profile {name} "{path}" flags=(unconfined) {{
  userns,
}}
"""
_SETTINGS = ("sysctl.conf", "sysctl.d/*.conf")


def restricts() -> bool | None:
    """None on a kernel that has no such restriction to switch on."""
    with contextlib.suppress(OSError):
        return SWITCH.read_text().strip() == "1"
    return None


def profile(bubblewrap: Path) -> str:
    """AppArmor knows a program by its path, with links resolved, as its caller sees that path."""
    paths = {
        "simdeong-sandbox": re.sub(r'[\\"*?\[\]{}^@]', _escaped, str(bubblewrap.resolve())),
        # The container for commands, and Codex's own sandbox, start inside the engine's sandbox.
        "simdeong-nested": "/srv/{container,engine/codex-resources}/bwrap",
    }
    return _HEADER + "".join(_PROFILE.format(name=n, path=path) for n, path in paths.items())


def how_to_install() -> Sentence:
    program = Path(sys.executable).with_name("simdeong")
    write = f"{shlex.quote(str(program)) if program.exists() else program.name} apparmor"
    command = f"{write} | sudo tee {FILE} && sudo apparmor_parser -r {FILE}"
    return say("engine_error.sandbox.install_profile", command=command)


def survives_reboot(
    bubblewrap: Path,
) -> bool:
    """Whether the profile is installed for this path, or the restriction is off for good."""
    installed, etc = _texts([FILE]), FILE.parents[1]
    settings = _texts(file for pattern in _SETTINGS for file in etc.glob(pattern))
    lifted = re.search(rf"(?m)^\s*kernel[./]{SWITCH.name}\s*=\s*0", settings)
    return bool(lifted) or profile(bubblewrap).removeprefix(_HEADER) in installed


def _escaped(match: re.Match[str]) -> str:
    return f"\\x{ord(match[0]):02x}"


def _texts(files: Iterable[Path]) -> str:
    readable = (file for file in files if os.access(file, os.R_OK))
    return "\n".join(file.read_text(errors="replace") for file in readable)
