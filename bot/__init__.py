"""The Discord bot: a view of the runtime, which it reaches over HTTP alone."""

import sys

# httpx imports its optional command line, and with it rich and pygments: a seventh of our start.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
