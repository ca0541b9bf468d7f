"""How an open page keeps up to date: it asks for its own address again, saying what it has seen.

The answer is 204 if nothing has changed, or else the page without what the browser already has.
No connection is held and no state is kept, so neither a restart nor a proxy can break anything.
"""

import hashlib
import re
import secrets
from dataclasses import dataclass
from typing import Self

HEADER = "Simdeong-Seen"

# An upgrade or a restored backup can change anything, and both come with a new process.
_PROCESS = secrets.token_hex(6)
_SEEN = re.compile(rf"{_PROCESS}\.(\w*)\.(\w*)\.([0-9]{{1,18}})")


@dataclass(frozen=True)
class Seen:
    """What a browser has of a page. The page carries it, and its script only sends it back."""

    version: str = ""
    """Of all the values that the page was drawn from, but for the next two."""
    files: str = ""
    """The version of a run's diff and files."""
    offset: int = 0
    """How much of the transcript it has, in bytes."""

    @classmethod
    def parse(cls, header: str) -> Self:
        """What another process wrote counts as nothing seen."""
        found = _SEEN.fullmatch(header)
        return cls(found[1], found[2], int(found[3])) if found else cls()

    def __str__(self) -> str:
        return f"{_PROCESS}.{self.version}.{self.files}.{self.offset}"


def version(*values: object) -> str:
    """Of records and plain data, whose `repr` has all that they hold.

    It comes from the values themselves, so no writer has to remember to announce a change.
    """
    return hashlib.sha256(repr(values).encode(errors="replace")).hexdigest()[:16]
