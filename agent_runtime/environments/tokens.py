"""Keeps a private registry's tokens out of what `setup` leaves behind."""

import base64
import mmap
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

from agent_runtime.core.errors import ConfigError
from agent_runtime.core.sentences import say
from agent_runtime.core.storage import remove_tree

_SHORTEST_ENCODED = 8
_MOST_HOLDERS = 20


def purge(root: Path, tokens: Mapping[str, str]) -> list[str]:
    """Deletes paths with a token in their content, name or link target. `tokens` is by variable."""
    removed = []
    for variable, token in tokens.items():
        spellings = [os.fsencode(each) for each in _spellings(token)]
        paths = (Path(up, name) for up, folders, names in os.walk(root) for name in folders + names)
        holders = [path for path in paths if _holds(path, spellings)]
        if len(holders) > _MOST_HOLDERS:
            raise ConfigError(
                say("run_error.setup.secret_in_files", variable=variable, count=len(holders))
            )
        for path in holders:
            remove_tree(path)
            removed.append(str(path.relative_to(root)))
    return removed


def masked(text: str, tokens: Iterable[str]) -> str:
    spellings = sorted((each for token in tokens for each in _spellings(token)), key=len)
    return (
        re.sub("|".join(map(re.escape, spellings[::-1])), "[masked]", text) if spellings else text
    )


def _spellings(token: str) -> set[str]:
    """The token as it is, URL-encoded, and in base64 after a user name of any length."""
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
