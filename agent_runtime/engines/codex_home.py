"""The folder in which Codex keeps its settings and its threads."""

import contextlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from agent_runtime.engines.channel import MISSHAPEN, Json
from agent_runtime.engines.codex_settings import assignments
from agent_runtime.engines.protocol import EngineError
from agent_runtime.engines.turn_container import ENTER

# Its file tools keep to its own sandbox, which needs no container and hides the home as well.
_DIVERSION = """#!/bin/bash -p
[ "${{*: -1}}" = --codex-run-as-fs-helper ] && exec -a codex-linux-sandbox {codex} "$@"
while [ $# != 0 ] && [ "$1" != -- ]; do shift; done
shift
exec {enter} "$@"
"""


@dataclass(frozen=True)
class CodexHome:
    path: Path

    def configure(self, settings: Json) -> None:
        (self.path / "config.toml").write_text("\n".join(assignments(settings)), "utf-8")
        # Where one is missing Codex watches its parent, and looks again after each write there.
        for skills in ("skills", ".agents/skills"):
            (self.path / skills).mkdir(parents=True, exist_ok=True)

    def divert_commands(self, codex: str) -> None:
        """Has a running Codex start its commands in the turn's container, not in its own sandbox.

        That one has no loopback, and none of the sockets that threads need, unless it has this
        machine's whole network. It still holds any command that should get past the diversion.
        """
        links = list(self.path.glob("tmp/arg0*/*/*-linux-sandbox"))
        if not links:
            raise EngineError(
                "This Codex starts its commands in a way that Simdeong does not know."
            )
        for link in links:
            link.unlink()
            link.write_text(_DIVERSION.format(codex=codex, enter=ENTER))
            link.chmod(0o700)

    def told(self, thread: str) -> str:
        """A digest of the instructions that the thread last got, or nothing."""
        with contextlib.suppress(OSError, ValueError):
            return (self.path / f"{thread}.told").read_text()
        return ""

    def note_told(self, thread: str, digest: str) -> None:
        with contextlib.suppress(OSError):  # Without the note, they are only told once more.
            (self.path / f"{thread}.told").write_text(digest)

    def retool(self, thread: str, tools: list[Json]) -> None:
        """Codex resumes a thread with the tools in its record's first line, and takes no others."""
        for record in self._records(thread):
            with contextlib.suppress(*MISSHAPEN):  # Then Codex cannot resume it either.
                _replace_tools(record, tools)

    def lost_history(self, thread: str) -> bool:
        """A full disk can leave only a record's head, which Codex resumes as if all were there."""
        return not all(map(_holds_a_prompt, self._records(thread)))

    def drop_indexes(self) -> None:
        """They take 5 MB for each conversation, and Codex rebuilds them from its records."""
        for index in self.path.glob("*.sqlite*"):
            index.unlink(missing_ok=True)

    def _records(self, thread: str) -> list[Path]:
        found = self.path.glob("sessions/*/*/*/*.jsonl")
        return [record for record in found if record.stem.endswith(f"-{thread}")]


def _holds_a_prompt(record: Path) -> bool:
    with contextlib.suppress(OSError), record.open("rb") as lines:
        for line in lines:
            with contextlib.suppress(*MISSHAPEN):
                entry = json.loads(line)
                if entry["type"] == "response_item" and entry["payload"].get("role") == "user":
                    return True
    return False


def _replace_tools(record: Path, tools: list[Json]) -> None:
    with record.open("rb") as old:
        first = json.loads(old.readline())
        if (first["payload"].get("dynamic_tools") or []) == tools:
            return
        first["payload"]["dynamic_tools"] = tools
        with (draft := record.with_suffix(".draft")).open("wb") as new:
            new.write(json.dumps(first, separators=(",", ":")).encode() + b"\n")
            shutil.copyfileobj(old, new)
    draft.replace(record)
