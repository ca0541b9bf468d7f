"""Links to the runtime's pages."""

from bot.models import PageLink
from bot.runtime import Runtime


async def page_link(runtime: Runtime, route: str) -> str | None:
    """The page of a run or a project, unless its address leads nowhere on people's devices."""
    link = await runtime.get(PageLink, f"{route}/link")
    return link.url if link.public else None
