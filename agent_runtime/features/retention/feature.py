import asyncio
from datetime import datetime, timedelta

from agent_runtime.core.schema import now
from agent_runtime.execution.feature import Feature
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.retention import disk, idle, records

_DAY = timedelta(days=1)
_FOR_GOOD = 36500


async def release_checkouts(runtime: Runtime) -> None:
    """Sleeps until the next one is due. One that is made meanwhile cannot be due sooner."""
    period = _days(runtime.config.retention.checkouts_hours / 24)
    await idle.remove_orphans(runtime, await idle.orphans(runtime), now() - period)
    seen: dict[str, datetime] = {}
    while True:
        # An orphan has no row to tell its age, so that counts from when it was first seen.
        seen = {key: seen.get(key, now()) for key in await idle.orphans(runtime)}
        cutoff = now() - period
        await idle.remove_orphans(runtime, [key for key in seen if seen[key] <= cutoff], cutoff)
        oldest = await idle.release_checkouts(runtime, cutoff)
        await asyncio.sleep(max((oldest + period - now()).total_seconds(), 1))


async def sweep(runtime: Runtime) -> None:
    """What is kept for days is removed once a day, so an idle runtime stays idle."""
    kept = runtime.config.retention
    chores = {
        idle.expire_conversations: _days(kept.conversations_days),
        records.remove_transcripts: _days(kept.transcripts_days),
        records.remove_events: _days(kept.events_days),
        records.remove_deliveries: _days(kept.deliveries_days),
        records.remove_uploads: _days(kept.uploads_days),
    }
    while True:
        for chore, period in chores.items():
            await chore(runtime, now() - period)
        await asyncio.sleep(max(min(_DAY, *chores.values()).total_seconds(), 1))


def _days(count: float) -> timedelta:
    return _DAY * min(count, _FOR_GOOD)


FEATURE = Feature(
    loops=[release_checkouts, disk.release_untouched, disk.keep_under_cap, sweep],
    reactions=[disk.wake_checkout_cleanup],
)
