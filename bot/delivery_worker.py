"""Takes deliveries from the runtime, posts them, and reports how each went."""

import asyncio
import itertools
import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import discord
from msgspec import Struct, convert

from bot.channel_queues import ChannelQueues
from bot.client import Client
from bot.delivery import Delivery
from bot.feature import Renderer
from bot.models import Acknowledgement, Failure
from bot.posting import Posting
from bot.retries import retrying
from bot.runtime import Page, Refusal, Runtime, Unreachable
from bot.threads import Threads, is_final

log = logging.getLogger(__name__)


class _Unreadable(Struct):
    """All that is needed to report a delivery that cannot be parsed."""

    id: str


class DeliveryWorker:
    def __init__(
        self,
        client: Client,
        runtime: Runtime,
        threads: Threads,
        renderers: Mapping[str, Renderer],
    ) -> None:
        self._client, self._runtime = client, runtime
        self._threads, self._renderers = threads, renderers
        self._queues = ChannelQueues()
        self._in_progress: set[str] = set()

    async def run(self) -> None:
        restart = True
        try:
            while True:
                try:
                    taken = await self._take(restart)
                except (Unreachable, Refusal, ValueError) as error:
                    if not restart:
                        log.warning("Waiting for the runtime: %s", error)
                    # The lost response may have leased deliveries, which `restart` releases.
                    restart = True
                    await asyncio.sleep(0.5)
                    continue
                restart = False
                # New messages go first: their order matters, and edits must not delay them.
                for delivery in sorted(taken, key=lambda each: bool(each.message_id)):
                    self._queue(delivery)
                await asyncio.sleep(0)  # So that posting starts before the next poll is prepared.
        finally:
            await self._queues.close()

    async def _take(self, restart: bool) -> list[Delivery]:
        page = await self._runtime.post_for(Page, "/v1/deliveries/take", wait=30, restart=restart)
        taken = []
        for item in page.items:
            try:
                taken.append(Delivery.parse(item))
            except ValueError as error:
                # Rejected on queue 0, which belongs to no channel, so the others go on.
                self._queues.add(0, partial(self._reject, item, error))
        return taken

    async def _reject(self, item: object, error: ValueError) -> None:
        delivery_id = convert(item, _Unreadable).id
        log.warning("Delivery %s cannot be read: %s", delivery_id, error)
        cause = f"This bot cannot read the delivery ({error!s:.300}). Update it."
        await self._report(delivery_id, Failure(error=cause))

    def _queue(self, delivery: Delivery) -> None:
        # A lease can expire while its delivery is still queued here, behind a rate limit.
        if delivery.id not in self._in_progress:
            self._in_progress.add(delivery.id)
            channel_id = delivery.thread_id or delivery.channel_id
            self._queues.add(channel_id, partial(self._deliver, delivery))

    async def _deliver(self, delivery: Delivery) -> None:
        outcome: Acknowledgement | Failure
        try:
            outcome = await self._post(delivery)
        except Exception as error:
            cause = f"{error!s:.300}" or repr(error)
            expected = isinstance(error, discord.HTTPException | Unreachable)
            log.warning("Delivery %s failed: %s", delivery.id, cause, exc_info=not expected)
            outcome = Failure(error=cause, permanent=is_final(error))
        # From here on the runtime may hand out the next revision at any moment.
        self._in_progress.discard(delivery.id)
        await self._report(delivery.id, outcome)

    async def _report(self, delivery_id: str, outcome: Acknowledgement | Failure) -> None:
        path = f"/v1/deliveries/{delivery_id}/{'fail' if isinstance(outcome, Failure) else 'ack'}"
        await retrying(partial(self._runtime.post, path, outcome))

    async def _post(self, delivery: Delivery) -> Acknowledgement:
        if delivery.kind not in self._renderers:
            raise LookupError(f"This bot cannot show a {delivery.kind!r} delivery. Update it.")
        card = await self._renderers[delivery.kind](delivery)
        attempts = itertools.count(delivery.attempts)

        async def attempt() -> int | None:
            this_try = replace(delivery, attempts=next(attempts))
            return await Posting(self._client, self._threads, this_try, card).post()

        # Retrying here keeps the thread's messages in order. A later lease would not.
        message_id = await retrying(attempt, tries=6)
        sent = str(message_id) if message_id else None
        return Acknowledgement(revision=delivery.revision, message_id=sent)
