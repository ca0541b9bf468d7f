"""The hosts that a sandbox may reach, as the config and approvals name them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

ANY = "*"

_WEB_PORTS = (80, 443)
_PATTERN = re.compile(
    r"(?P<name>\*|(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
)


@dataclass(frozen=True)
class Address:
    name: str
    """In lower case. An IPv6 address has no brackets."""
    port: int

    @property
    def authority(self) -> str:
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"

    def __str__(self) -> str:
        """The allowlist entry for this address."""
        return self.authority.rpartition(":")[0] if self.port in _WEB_PORTS else self.authority


def entry(given: str) -> str:
    """Normalizes an allowlist entry: `NAME`, `*.NAME` or `*`, with an optional `:PORT`."""
    match = _PATTERN.fullmatch(text := given.strip().lower())
    if not match or len(text) > 260 or not 0 < int(match["port"] or 1) < 2**16:
        raise ValueError(
            "expected a host with no scheme and no path, such as `mirror.example.com`, "
            "`*.example.com` or `mirror.example.com:8443`"
        )
    return text


def split(allowed: str) -> tuple[str, int | None]:
    """An entry's name, and its port if it has one."""
    match = _PATTERN.fullmatch(allowed)
    assert match, "not an entry"
    return match["name"].strip("[]"), int(match["port"]) if match["port"] else None


def matching(entries: Iterable[str], address: Address) -> list[str]:
    """The entries that allow this address. An entry without a port allows every port."""

    def matches(allowed: str) -> bool:
        name, port = split(allowed)
        named = address.name.endswith(name[1:]) if name.startswith("*") else address.name == name
        return named and port in (None, address.port)

    return list(filter(matches, entries))
