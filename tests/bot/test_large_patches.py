"""The bot reads no more of a patch than it can use."""

from types import SimpleNamespace

import httpx
import pytest

from agent_runtime.workspace.trees import Change
from bot.card import MAX_FILE_BYTES
from bot.cogs.approvals import Approvals
from bot.runtime import Runtime, Token
from tests.support.discord_cards import EN, approval, land


@pytest.mark.parametrize(("message_id", "requests"), [(None, 1), (7, 0)])
async def test_a_patch_too_large_to_attach_is_left_unread_and_a_vote_asks_for_none(
    message_id, requests
):
    asked = []

    async def body():
        pytest.fail("The patch was read.")
        yield b""

    def answer(request):
        asked.append(request)
        length = {"Content-Length": str(MAX_FILE_BYTES + 1)}
        return httpx.Response(200, headers=length, content=body())

    record = approval(land(files=[Change(path="big", status="added", added=10**6)]), run_id="r")
    delivery = SimpleNamespace(
        strings=EN, approval=record, run=None, approvers=None, link=None, message_id=message_id
    )
    delivery.next_steps = None
    transport = httpx.MockTransport(answer)
    async with httpx.AsyncClient(base_url="http://localhost", transport=transport) as http:
        cog = Approvals(SimpleNamespace(runtime=Runtime(http, Token("dummy"))))
        card = await cog.render(delivery)

    assert (len(asked), card.files, "`big`" in card.text) == (requests, [], True)
