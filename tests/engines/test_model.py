"""The scripted model itself, as a real engine meets it."""

import asyncio

import pytest

from agent_runtime.demo.model import DEFAULT_ANSWER, LAST_WORD, Run, Say
from agent_runtime.engines.protocol import EngineError, Prompt


async def test_conversations_play_one_script_side_by_side_and_again(rig):
    rig.model.on("count", Say("Replaced."))
    rig.model.on("count", Run("echo one"), lambda request: Say(f"{len(request.tool_outputs)} ran"))
    rig.model.on("short", Run("true"))
    rig.model.on("broken", lambda request: 1 / 0)
    first, second = [await rig.open(home=rig.folder / name) for name in ("one", "two")]

    async def say(engine, text):
        return (await engine.turn(Prompt(text), rig.host)).text

    assert await asyncio.gather(say(first, "count"), say(second, "count")) == ["1 ran"] * 2
    assert await say(first, "Please count again.") == "1 ran"
    assert await say(first, "short") == LAST_WORD
    assert await say(first, "something else") == DEFAULT_ANSWER
    assert len(rig.model.asked("count")) == 6
    with pytest.raises(EngineError, match="ZeroDivisionError"):
        await say(first, "broken")
