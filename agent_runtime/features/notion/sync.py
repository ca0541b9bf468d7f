"""A reaction queues a page's rewrite, and a background loop performs it, so no run waits."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

import structlog
from sqlalchemy import Connection

from agent_runtime.conversations import store as conversations
from agent_runtime.conversations.store import PinsChanged
from agent_runtime.core import events
from agent_runtime.core.config.notion import Notion
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.events import DomainEvent, LogEntry
from agent_runtime.core.schema import now
from agent_runtime.deliveries import store as deliveries
from agent_runtime.deliveries.store import Delivery
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.notion import page_content, pages, store, tracker
from agent_runtime.features.notion.api import Api, NotionError
from agent_runtime.features.notion.store import SyncState
from agent_runtime.runs.events import (
    RunAwaitsApproval,
    RunAwaitsInput,
    RunCreated,
    RunFinished,
    RunQueued,
    RunStarted,
)

log = structlog.get_logger()

NOTION = "notion"

_Change = (
    RunCreated
    | RunQueued
    | RunStarted
    | RunAwaitsApproval
    | RunAwaitsInput
    | RunFinished
    | PinsChanged
)


@dataclass
class NotionSynced(DomainEvent):
    type = "notion.synced"
    project: str
    conversation_id: str
    url: str

    def entry(self) -> LogEntry:
        return LogEntry(self.project, self.conversation_id, data={"url": self.url})


def queue_notion_page(conn: Connection, runtime: Runtime, event: _Change) -> None:
    project, conversation_id = event.logged.project, event.logged.conversation_id
    if conversation_id and _settings(runtime, project):
        # A child shares its parent's thread, and so its page.
        root = conversations.get(conn, conversation_id).parent_id or conversation_id
        address = {"conversation_id": root}
        deliveries.enqueue(
            conn, NOTION, root, project=project, kind="page", address=address, payload={}
        )


async def serve(runtime: Runtime) -> None:
    """One page at a time, which is about the pace that Notion allows."""
    await runtime.db.transact(deliveries.release, NOTION)
    async with PageWriter(runtime) as writer:
        while True:
            for delivery in await deliveries.take(runtime.db, NOTION):
                # A rate limit applies to the whole connection, so all pages wait.
                await asyncio.sleep(await writer.deliver(delivery))


class PageWriter(AsyncExitStack):
    """Writes pages, and keeps a connection to Notion open for each project."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__()
        self._runtime, self._db = runtime, runtime.db
        self._apis: dict[str, Api] = {}

    async def deliver(self, delivery: Delivery) -> float:
        """Writes one page. Returns the seconds that Notion asked to wait, or 0."""
        try:
            if notion := _settings(self._runtime, delivery.project):
                await self._write(self._api(delivery.project, notion), notion, delivery)
            else:
                await self._db.transact(
                    deliveries.acknowledge, delivery.id, delivery.revision, None
                )
        except Exception as error:
            if not isinstance(error, SimdeongError):
                log.exception("a Notion page failed", project=delivery.project)
            cause = str(error) if isinstance(error, SimdeongError) else repr(error)
            wait = error.retry_after if isinstance(error, NotionError) else 0
            # Never permanent: sharing the page or adding a column fixes it, with no restart.
            masked = self._runtime.secrets.mask(cause)
            await self._db.transact(deliveries.fail, delivery.id, masked, after=wait)
            return wait
        return 0

    def _api(self, project: str, notion: Notion) -> Api:
        if project not in self._apis:
            token = self._runtime.config.secret(notion.token_env)
            self._apis[project] = Api(token, notion.base_url)
            self.push_async_callback(self._apis[project].close)
        return self._apis[project]

    async def _write(self, api: Api, notion: Notion, delivery: Delivery) -> None:
        root, is_retry = delivery.address["conversation_id"], delivery.attempts > 1
        state = await self._db.read(store.of, root)
        content = await self._db.read(page_content.compose, self._runtime.config, notion, root)
        content = await self._runtime.redactor.redacted(content)

        page_id = state.page_id if await api.page(state.page_id) else None
        if page_id is None:
            found = await pages.find(api, notion.parent_page, root) if is_retry else None
            title = f"{content.title} · {root}"
            page_id = found or await pages.create(api, notion.parent_page, title)
            await self._db.transact(store.save, root, page_id=page_id)
        archive_id = None
        if content.has_archive:
            archive_id = await self._archive(
                api, content.headings["archive"], state, page_id, is_retry
            )
        body = content.as_blocks(archive_id and pages.url(archive_id))
        await pages.rewrite(api, page_id, content.headings["notice"], body)

        row_id = state.row_id
        if notion.tracker:
            row = tracker.Row(root, pages.url(page_id), content.row)
            row_id = await tracker.write(
                api, notion.tracker, notion.properties, row, row_id, is_retry=is_retry
            )
        await self._db.transact(_mark_synced, delivery, page_id, row_id)

    async def _archive(
        self, api: Api, title: str, state: SyncState, page_id: str, is_retry: bool
    ) -> str:
        """Finished work reaches the archive before the rewrite takes it off the page."""
        root = state.conversation_id
        archive_id = state.archive_id if await api.page(state.archive_id) else None
        after = state.archived_through if archive_id else 0
        if archive_id is None:
            found = await pages.find(api, page_id) if is_retry else None
            archive_id = found or await pages.create(api, page_id, title)
        lines, through = await self._db.read(page_content.finished_work, root, after)
        lines = await self._runtime.redactor.redacted(lines)
        await pages.archive(api, archive_id, lines, is_retry=is_retry)
        await self._db.transact(store.save, root, archive_id=archive_id, archived_through=through)
        return archive_id


def _mark_synced(conn: Connection, delivery: Delivery, page_id: str, row_id: str | None) -> None:
    root = delivery.address["conversation_id"]
    store.save(conn, root, row_id=row_id, synced_at=now())
    deliveries.acknowledge(conn, delivery.id, delivery.revision, page_id)
    events.append(conn, NotionSynced(delivery.project, root, pages.url(page_id)))


def _settings(runtime: Runtime, project: str) -> Notion | None:
    found = runtime.config.projects.get(project)
    return found.notion if found else None
