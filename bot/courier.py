"""Takes deliveries from the runtime, posts them, and reports how each went."""

import asyncio
import itertools
import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import discord

from bot.delivery import Delivery
from bot.feature import Renderer
from bot.lanes import Lanes
from bot.posting import Posting
from bot.retries import patiently
from bot.runtime import Json, Refusal, Runtime, Unreachable
from bot.threads import Threads, is_final

log = logging.getLogger(__name__)


class Courier:
    def __init__(
        self,
        client: discord.Client,
        runtime: Runtime,
        threads: Threads,
        renderers: Mapping[str, Renderer],
    ) -> None:
        self._client, self._runtime = client, runtime
        self._threads, self._renderers = threads, renderers
        self._lanes = Lanes()
        self._in_hand: set[str] = set()

    async def run(self) -> None:
        restart = True
        try:
            while True:
                try:
                    page = await self._runtime.post("/v1/deliveries/take", wait=30, restart=restart)
                except (Unreachable, Refusal, ValueError) as error:
                    if not restart:
                        log.warning("Waiting for the runtime: %s", error)
                    # The lost answer may have held leases.
                    restart = True
                    await asyncio.sleep(0.5)
                    continue
                restart = False
                # Only new messages have an order, and nobody should wait for an edit to get one.
                for item in sorted(page["items"], key=lambda each: bool(each["message_id"])):
                    self._queue(item)
        finally:
            await self._lanes.close()

    def _queue(self, item: Json) -> None:
        # A lease can end while its delivery still waits here, behind a rate limit.
        if item["id"] not in self._in_hand:
            self._in_hand.add(item["id"])
            lane = int(item["place"].get("thread_id") or item["place"]["channel_id"])
            self._lanes.add(lane, partial(self._deliver, item))

    async def _deliver(self, item: Json) -> None:
        try:
            verb, body = "ack", await self._post(Delivery.parse(item))
        except Exception as error:
            cause = f"{error!s:.300}" or repr(error)
            expected = isinstance(error, discord.HTTPException | Unreachable)
            log.warning("Delivery %s failed: %s", item["id"], cause, exc_info=not expected)
            verb, body = "fail", {"error": cause, "permanent": is_final(error)}
        # From here on the runtime may hand out the next revision at any moment.
        self._in_hand.discard(item["id"])
        await patiently(partial(self._runtime.post, f"/v1/deliveries/{item['id']}/{verb}", body))

    async def _post(self, delivery: Delivery) -> Json:
        if delivery.kind not in self._renderers:
            raise LookupError(f"This bot cannot show a {delivery.kind!r} delivery. Update it.")
        card = await self._renderers[delivery.kind](delivery)
        attempts = itertools.count(delivery.attempts)

        async def attempt() -> int | None:
            this_try = replace(delivery, attempts=next(attempts))
            return await Posting(self._client, self._threads, this_try, card).post()

        # Riding out a short outage here keeps the thread's order, which a later lease would not.
        message_id = await patiently(attempt, tries=6)
        return {"revision": delivery.revision, "message_id": message_id and str(message_id)}
