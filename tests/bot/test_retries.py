import pytest

from bot.retries import patiently
from bot.runtime import Refusal


async def test_a_database_outage_is_waited_out_but_a_refusal_stands():
    answers = [Refusal(503, "database", "It failed."), Refusal(403, "forbidden", "Not you.")]

    async def call():
        raise answers.pop(0)

    with pytest.raises(Refusal, match="Not you"):
        await patiently(call)
