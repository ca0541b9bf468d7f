import asyncio

from agent_runtime.deliveries import store


async def enqueue(db, value, slot="slot", **options):
    content = {"project": "p", "kind": "k", "address": {}, "payload": {"value": value}}
    await db.transact(store.enqueue, "there", slot, **content, **options)


async def take(db):
    return await store.take(db, "there", 0)


async def test_a_burst_of_changes_is_one_send_of_the_latest(db):
    for value in range(5):
        await enqueue(db, value)

    (delivery,) = await take(db)
    assert (delivery.payload, delivery.attempts) == ({"value": 4}, 1)
    await db.transact(store.acknowledge, delivery.id, delivery.revision, "77")
    assert await take(db) == []


async def test_a_waiting_taker_gets_its_lease_in_the_commit_that_queues(db):
    waiting = asyncio.create_task(store.take(db, "there"))
    await asyncio.sleep(0)
    await db.transact(lambda conn: None)

    await enqueue(db, "now")

    assert await take(db) == []
    assert [(each.payload, each.attempts) for each in await waiting] == [({"value": "now"}, 1)]


async def test_polls_that_end_among_commits_strand_no_lease(db):
    async def write(lane):
        for number in range(15):
            await enqueue(db, number, f"{lane}:{number}")

    writing, taken = asyncio.gather(*map(write, range(4))), []
    while not writing.done():
        taken += await store.take(db, "there", 0.001)
    while rest := await take(db):
        taken += rest

    assert len({each.id for each in taken}) == len(taken) == 60


async def test_a_change_during_a_send_follows_it_as_an_edit(db):
    await enqueue(db, "first")
    (first,) = await take(db)
    await enqueue(db, "second")
    assert await take(db) == []

    await db.transact(store.acknowledge, first.id, first.revision, "77")
    (second,) = await take(db)
    assert (second.id, second.message_id, second.payload) == (first.id, "77", {"value": "second"})


async def test_an_unacknowledged_delivery_comes_back_marked_as_tried(db):
    await enqueue(db, "once")
    await take(db)
    await db.transact(store.release, "there")

    assert [delivery.attempts for delivery in await take(db)] == [2]


async def test_a_failure_backs_off_and_a_permanent_one_shows_as_stuck(db):
    await enqueue(db, "doomed")
    (delivery,) = await take(db)
    await db.transact(store.fail, delivery.id, "later", after=3600)
    assert (await take(db), await db.read(store.stuck, ["p"])) == ([], [])

    await db.transact(store.fail, delivery.id, "no access", permanent=True)
    assert [each.error for each in await db.read(store.stuck, ["p"])] == ["no access"]


async def test_only_what_was_never_handed_out_can_be_withdrawn(db):
    await enqueue(db, "held back", "early", delay=3600)
    await enqueue(db, "sent", "late")
    await take(db)

    assert await db.transact(store.withdraw, "there", "early")
    assert not await db.transact(store.withdraw, "there", "late")
