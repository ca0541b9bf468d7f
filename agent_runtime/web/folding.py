"""Why a changed file starts folded. The page names the reason, and the file is one tap away."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Literal

Reason = Literal["generated", "lockfile", "minified", "long"]

LONG_LINES = 400
_MINIFIED_WIDTH = 500
_LOCKFILE = re.compile(
    r".+\.(lock|lockfile)|.+[-.]lock\.(json|yaml|hcl)|npm-shrinkwrap\.json|go(\.work)?\.sum"
    r"|Package\.resolved|pylock(\..+)?\.toml"
)
_MINIFIABLE = (".js", ".mjs", ".cjs", ".css", ".map", ".json", ".svg")


def reason(
    names: Sequence[str], generated: Mapping[str, bool], lines: int, size: int
) -> Reason | None:
    """A renamed file has two `names`, and both count: moving a file must not fold its edit.

    `generated` has the paths for which the base sets or unsets `linguist-generated`. `lines` and
    `size` are those of the file's hunks.
    """
    if not lines:
        return None
    if all(generated.get(name) for name in names):
        return "generated"
    if all(generated.get(name, True) for name in names):
        if all(_LOCKFILE.fullmatch(PurePosixPath(name).name) for name in names):
            return "lockfile"
        if size > lines * _MINIFIED_WIDTH and all(name.endswith(_MINIFIABLE) for name in names):
            return "minified"
    return "long" if lines > LONG_LINES else None
