"""The bot's generated types match the API, and bear with a newer runtime."""

import asyncio
import json
from copy import deepcopy
from unittest.mock import Mock

import httpx
import pytest

from agent_runtime.api.app import create_app
from agent_runtime.api.discord import Parcel
from agent_runtime.api.openapi import document
from agent_runtime.conversations.store import Place
from agent_runtime.core.schema import now
from agent_runtime.runs.run import Run
from approval_store import Approval, Person
from bot.card import Card
from bot.cards.approval import approval_card
from bot.delivery_worker import DeliveryWorker
from bot.runtime import Runtime, Token
from tests.support.bot_models import TARGET, source


@pytest.fixture(scope="module")
def openapi():
    return document(create_app(None))


def test_the_committed_types_are_those_of_the_api(openapi):
    assert TARGET.read_text() == source(openapi), "Run `make models`."


def test_a_field_that_the_api_renames_is_noticed(openapi):
    changed = deepcopy(openapi)
    fields = changed["components"]["schemas"]["Result"]["properties"]
    fields["revision"] = fields.pop("commit")

    before, after = (set(text.splitlines()) for text in (TARGET.read_text(), source(changed)))
    assert "    revision: str | None = None" in after - before


def parcel(name):
    """A delivery about a run and an approval, as JSON."""
    common = {"project": "p", "requester": Person(id="token:a", name="a"), "created_at": now()}
    run = Run(id="r", conversation_id="c", kind="code", prompt="", roles=(), step="code", **common)
    asked = {"kind": "external", "details": {"title": "Deploy?"}, "state": "pending", "quorum": 1}
    approval = Approval(id="a", run_id="r", binding=None, expires_at=now(), **asked, **common)
    about = {"run": run, "approval": approval, "question": None, "approvers": None, "link": None}
    slot = {"id": name, "revision": 1, "attempts": 1, "message_id": None, "created_at": now()}
    made = Parcel(kind="approval", place=Place(channel_id="1"), payload={}, **slot, **about)
    return made.model_dump(mode="json")


async def test_what_a_newer_runtime_adds_fails_only_the_deliveries_that_cannot_be_shown():
    items = broken, kind, asks, newer = [
        parcel(each) for each in ("broken", "kind", "asks", "newer")
    ]
    broken["run"]["requester"] = "no longer a record"
    kind["kind"], asks["approval"]["kind"] = "digest", "budget"
    newer["priority"] = newer["approval"]["details"]["urgency"] = 3
    newer["run"] |= {"kind": "review", "state": "paused", "weather": {"name": "far"}}
    pages, reports = asyncio.Queue(), asyncio.Queue()
    pages.put_nowait({"items": items})

    async def answer(request):
        if request.url.path.endswith("/take"):
            return httpx.Response(200, json=await pages.get())
        path = request.url.path.removeprefix("/v1/deliveries/")
        reports.put_nowait((path, json.loads(request.content)))
        return httpx.Response(204)

    async def render(delivery):
        assert "Deploy?" in approval_card(delivery.strings, delivery.approval, None).text
        return Card("", edit_only=True)

    transport = httpx.MockTransport(answer)
    async with httpx.AsyncClient(base_url="http://localhost", transport=transport) as http:
        courier = DeliveryWorker(
            Mock(), Runtime(http, Token("dummy")), Mock(), {"approval": render}
        )
        running = asyncio.create_task(courier.run())
        told = dict([await reports.get() for _ in items])
        running.cancel()
        await asyncio.wait([running])

    assert told.keys() == {"broken/fail", "kind/fail", "asks/fail", "newer/ack"}
    assert "run.requester" in told["broken/fail"]["error"]
    assert "'digest' delivery" in told["kind/fail"]["error"]
    assert "'budget' approval" in told["asks/fail"]["error"]
    # They are tried again, so that an updated bot gets them.
    assert not any(body.get("permanent") for body in told.values())
