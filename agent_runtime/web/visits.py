"""A signed link is the only way to a page."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, Request, Response

from agent_runtime.core.errors import NotFound, SimdeongError
from agent_runtime.execution import links
from agent_runtime.execution.runtime import Runtime
from agent_runtime.runs import store as runs
from agent_runtime.runs.run import Run
from agent_runtime.web import live, rendering


@dataclass(frozen=True)
class Visit:
    """A request whose signed link has been verified."""

    request: Request
    runtime: Runtime
    subject: str
    expires: int

    def link(self, page: str, *subject: str) -> str:
        """A relative link, so that it works behind any proxy. It expires with the visit's link."""
        url = links.link(self.runtime, page, *subject, expires=self.expires)
        return f"../{page}/{url.rpartition('/')[2]}"

    async def run(self) -> Run:
        run = await self.runtime.db.read(runs.get, self.subject)
        self.require_project(run.project)
        return run

    def require_project(self, name: str) -> None:
        if name not in self.runtime.config.projects:
            raise NotFound("This project is no longer in the config.")

    @property
    def seen(self) -> live.Seen | None:
        """What the browser has already. None unless an open page is asking what has changed."""
        header = self.request.headers.get(live.HEADER)
        return None if header is None else live.Seen.parse(header)

    async def show(self, template: str, **values: Any) -> Response:
        """A page that has a `data-part` element stays up to date with these values."""
        return await self.show_changes(template, live.Seen(), values, {})

    async def show_changes(
        self, template: str, marks: live.Seen, values: dict[str, Any], unseen: dict[str, Any]
    ) -> Response:
        """For a page with values that are too large to compare. `marks` stands for the `unseen`."""

        def draw() -> Response:
            polled = self.seen is not None
            seen = replace(marks, version=live.version(values)) if polled else marks
            if seen == self.seen:
                return Response(status_code=204, headers=rendering.PRIVATE)
            shown = self.runtime.redactor.apply(values | unseen)
            expires = datetime.fromtimestamp(self.expires, UTC)
            own = {"link": self.link, "expires": expires, "seen": seen, "polled": polled}
            return rendering.page(self.request, template, **own, **shown)

        return await asyncio.to_thread(draw)


View = Callable[[Visit], Awaitable[Response]]


def signed(router: APIRouter, page: str, below: str = "") -> Callable[[View], View]:
    """Registers a view that needs a signed link to `page`. Errors are rendered as HTML too."""

    def register(view: View) -> View:
        @router.get(f"/{page}/{{token}}{below}", name=view.__name__)
        async def serve(request: Request, token: str) -> Response:
            runtime: Runtime = request.app.state.runtime
            try:
                (subject,), expires = links.verify(runtime, page, token)
                return await view(Visit(request, runtime, subject, expires))
            except SimdeongError as error:
                return await asyncio.to_thread(
                    rendering.page, request, "refusal", error.status, code=error.code
                )

        return view

    return register


def number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch("[0-9]{1,18}", text) else None
