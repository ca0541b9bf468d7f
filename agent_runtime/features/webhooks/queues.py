"""Queues events for webhooks and delivers them. Each has its own queue, so none delays another."""

import asyncio
import zlib
from datetime import timedelta

import structlog
from sqlalchemy import Connection

from agent_runtime.core.config.webhooks import Webhook
from agent_runtime.core.errors import ConfigError
from agent_runtime.core.events import DomainEvent
from agent_runtime.core.schema import new_id, now
from agent_runtime.deliveries import store
from agent_runtime.execution.runtime import Runtime

log = structlog.get_logger()

_GIVE_UP_AFTER = timedelta(days=3)


def _destination(name: str) -> str:
    # The column holds 64 characters, so a long name is shortened to fit with the prefix.
    shortened = name if len(name) <= 56 else f"{name[:47]}~{zlib.crc32(name.encode()):08x}"
    return f"webhook:{shortened}"


def queue_webhooks(conn: Connection, runtime: Runtime, event: DomainEvent) -> None:
    for name, hook in runtime.config.webhooks.items():
        if hook.wants(event.type, event.logged.project):
            logged = event.logged.model_dump(mode="json")
            store.enqueue(
                conn,
                _destination(name),
                new_id("msg"),
                project=event.logged.project,
                kind=event.type,
                address={},
                payload={**logged, "timestamp": logged["at"]},
            )


async def serve(runtime: Runtime) -> None:
    async with asyncio.TaskGroup() as tasks:
        for name, hook in runtime.config.webhooks.items():
            tasks.create_task(_deliver(runtime, _destination(name), hook))


async def _deliver(runtime: Runtime, destination: str, hook: Webhook) -> None:
    from agent_runtime.features.webhooks import sending  # Without webhooks, httpx is never loaded.

    db = runtime.db
    try:
        key = sending.signing_key(runtime.config, hook)
    except ConfigError as error:
        log.error("webhook is off; its events are kept", destination=destination, cause=str(error))
        return
    await db.transact(store.release, destination)
    async with await asyncio.to_thread(sending.new_client) as client:
        while True:
            for delivery in await store.take(db, destination):
                payload = await runtime.redactor.redacted(delivery.payload)
                try:
                    await sending.send(client, hook, key, delivery.id, payload)
                except sending.Undelivered as error:
                    log.warning("webhook failed", destination=destination, cause=str(error))
                    give_up = error.gone or now() - delivery.created_at > _GIVE_UP_AFTER
                    await db.transact(
                        store.fail, delivery.id, str(error), permanent=give_up, after=error.after
                    )
                else:
                    await db.transact(store.acknowledge, delivery.id, delivery.revision, None)
