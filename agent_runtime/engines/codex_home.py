"""The folder in which Codex keeps its settings and its threads."""

import contextlib
import json
import shutil
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from agent_runtime.core.sentences import say
from agent_runtime.engines.channel import MALFORMED, Json
from agent_runtime.engines.codex_settings import assignments
from agent_runtime.engines.protocol import EngineError
from agent_runtime.engines.turn_container import ENTER

# Codex's file tools stay in its own sandbox, which needs no container and also hides the home.
_DIVERSION = """#!/bin/bash -p
[ "${{*: -1}}" = --codex-run-as-fs-helper ] && exec -a codex-linux-sandbox {codex} "$@"
while [ $# != 0 ] && [ "$1" != -- ]; do shift; done
shift
exec {enter} "$@"
"""
_LARGEST_INDEX = 2**20


@dataclass(frozen=True)
class CodexHome:
    path: Path

    def configure(self, settings: Json) -> None:
        (self.path / "config.toml").write_text("\n".join(assignments(settings)), "utf-8")
        # If one is missing, Codex watches its parent folder and rescans after each write there.
        for skills in ("skills", ".agents/skills"):
            (self.path / skills).mkdir(parents=True, exist_ok=True)

    def divert_commands(self, codex: str) -> None:
        """Makes a running Codex start its commands in the turn's container, not its own sandbox.

        Its own sandbox has no loopback, nor the sockets that threads need, unless it has this
        machine's whole network. It still confines any command that gets past the diversion.
        """
        links = list(self.path.glob("tmp/arg0*/*/*-linux-sandbox"))
        if not links:
            raise EngineError(say("engine_error.unknown_codex"))
        for link in links:
            link.unlink()
            link.write_text(_DIVERSION.format(codex=codex, enter=ENTER))
            link.chmod(0o700)

    def saved_digest(self, thread: str) -> str:
        """The digest of the instructions that the thread last got. Empty if unknown."""
        with contextlib.suppress(OSError, ValueError):
            return (self.path / f"{thread}.told").read_text()
        return ""

    def save_digest(self, thread: str, digest: str) -> None:
        with contextlib.suppress(OSError):  # At worst, the instructions are sent once more.
            (self.path / f"{thread}.told").write_text(digest)

    def replace_tools(self, thread: str, tools: list[Json]) -> None:
        """Codex resumes a thread only with the tools in its record's first line, so edit that."""
        for record in self._records(thread):
            with contextlib.suppress(*MALFORMED):  # Then Codex cannot resume it either.
                _replace_tools(record, tools)

    def lost_history(self, thread: str) -> bool:
        """A full disk can leave only a record's header, which Codex would resume as if complete."""
        return not all(map(_holds_a_prompt, self._records(thread)))

    def compact_indexes(self) -> None:
        """Shrinks Codex's SQLite indexes from 5 MB to a tenth. No Codex may be running here.

        Codex can rebuild one from the records, but that takes most of a start. So only those that
        are damaged or stay large are deleted.
        """
        for index in self.path.glob("*.sqlite"):
            with contextlib.suppress(sqlite3.Error, OSError):
                with contextlib.closing(sqlite3.connect(index, timeout=0)) as database:
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                if index.stat().st_size <= _LARGEST_INDEX:
                    continue
            self.drop_indexes(index.stem)

    def drop_indexes(self, name: str = "*") -> None:
        for file in self.path.glob(f"{name}.sqlite*"):
            file.unlink(missing_ok=True)

    def _records(self, thread: str) -> list[Path]:
        found = self.path.glob("sessions/*/*/*/*.jsonl")
        return [record for record in found if record.stem.endswith(f"-{thread}")]


def _holds_a_prompt(record: Path) -> bool:
    with contextlib.suppress(OSError), record.open("rb") as lines:
        for line in lines:
            with contextlib.suppress(*MALFORMED):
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
