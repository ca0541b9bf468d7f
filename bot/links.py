"""Links to the runtime's pages."""

from bot.models import PageLink
from bot.runtime import Runtime


async def page_link(runtime: Runtime, route: str) -> str | None:
    """The URL of a run's or a project's page, or None if the runtime has no public address."""
    link = await runtime.get(PageLink, f"{route}/link")
    return link.url if link.public else None
