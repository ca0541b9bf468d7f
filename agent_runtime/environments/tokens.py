"""Keeps a private registry's tokens out of what `setup` leaves behind."""

import base64
import mmap
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from agent_runtime.core.storage import remove_tree

_SHORTEST_ENCODED = 8


def purge(root: Path, tokens: Iterable[str]) -> list[str]:
    """Removes all that has a token in its content, its name or its target, and names it."""
    spellings = [os.fsencode(each) for token in tokens for each in _spellings(token)]
    removed = []
    for folder, folders, names in os.walk(root):
        for path in (Path(folder, name) for name in (*folders, *names)):
            if _holds(path, spellings):
                remove_tree(path)
                removed.append(masked(str(path.relative_to(root)), tokens))
    return removed


def masked(text: str, tokens: Iterable[str]) -> str:
    spellings = sorted((each for token in tokens for each in _spellings(token)), key=len)
    return (
        re.sub("|".join(map(re.escape, spellings[::-1])), "[masked]", text) if spellings else text
    )


def _spellings(token: str) -> set[str]:
    """As it is, in a URL, and in base64 after a user name of any length."""
    data, encoded = os.fsencode(token := token.strip()), []
    for start in range(3):
        whole_groups = data[start : len(data) - (len(data) - start) % 3]
        encoded.append(base64.b64encode(whole_groups).decode())
    long_enough = (each for each in encoded if len(each) >= _SHORTEST_ENCODED)
    return {token, quote(token, safe=""), *long_enough} - {""}


def _holds(path: Path, spellings: list[bytes]) -> bool:
    label = os.fsencode(f"{path.name}/{path.readlink() if path.is_symlink() else ''}")
    if any(each in label for each in spellings):
        return True
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return any(content.find(each) >= 0 for each in spellings)
