"""The real engines, when a provider is busy, slow or out of quota."""

import asyncio
import signal
from datetime import UTC, datetime, timedelta

import pytest

from agent_runtime.demo.model import Fail, Hang, Native, Run, Say, Think, Throttle, UsageLimit
from agent_runtime.engines import claude_settings, turn
from agent_runtime.engines.protocol import Alive, EngineError, LimitReached
from tests.support.engines import ENGINES, descendants, eventually, rigged, sleeper


@pytest.fixture(params=["codex-js", "claude"])
async def rig(request, tmp_path, monkeypatch):
    monkeypatch.setattr(turn, "_HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(turn, "_FIRST_PAUSE_SECONDS", 0.05)
    async with rigged(tmp_path, *ENGINES[request.param]) as rig:
        yield rig


def failing(times, refusal):
    refusals = iter([refusal] * times)
    return lambda _: next(refusals, Say("Through."))


@pytest.mark.parametrize(
    ("rig", "refusal", "times"),
    [
        ("codex-js", Fail(503), 6),
        ("codex-js", Throttle(0.1), 4),
        ("claude", Fail(503), 3),
        ("claude", Throttle(1), 1),
        # On these, the engine itself gives up.
        ("codex-js", Fail(529), 2),
        ("codex-js", Fail(429), 2),
        ("claude", Fail(529), 3),
    ],
    indirect=["rig"],
)
async def test_a_busy_provider_is_waited_for_in_plain_sight(rig, refusal, times):
    engine = await rig.open()
    reply = await rig.play(engine, Run("echo once >> ran"), failing(times, refusal))

    assert reply.text == "Through."
    assert (rig.workspace / "ran").read_text() == "once\n"
    assert "Waiting for the model's provider" in rig.host.activities("wait")[0].text
    assert (await rig.play(engine, Say("Next."))).text == "Next."


@pytest.mark.parametrize("rig", ["codex-js"], indirect=True)
async def test_a_wait_says_how_long_if_the_provider_did(rig):
    await rig.play(await rig.open(), failing(1, Throttle(0.4)))
    assert [wait.text[-11:] for wait in rig.host.activities("wait")] == ["1/5 in 0.4s"]


async def test_a_provider_that_stays_busy_ends_the_turn(rig, monkeypatch):
    monkeypatch.setattr(turn, "_RETRY_SECONDS", 0.5)
    with pytest.raises(EngineError, match="capacity") as raised:
        await rig.play(await rig.open(), Fail(529))
    assert raised.value.code == "model_error"


async def test_a_usage_limit_ends_the_turn_at_once_with_its_reset_time(rig, monkeypatch):
    if rig.name == "claude":  # It reads a subscription's limits only with a subscription's token.
        rig.configure(api_key_env=None, base_url=None)
        monkeypatch.setitem(claude_settings._SWITCHES, "ANTHROPIC_BASE_URL", rig.model.claude_url)
        nowhere = {"HTTPS_PROXY": rig.model.claude_url, "NO_PROXY": "127.0.0.1"}
        rig.config = rig.config.with_environment({"CLAUDE_CODE_OAUTH_TOKEN": "dummy", **nowhere})
    reset = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=3)

    with pytest.raises(LimitReached, match=f"resets at {reset:%Y-%m-%d %H:%M} UTC") as raised:
        await rig.play(await rig.open(), UsageLimit(reset))

    assert raised.value.resets_at == reset
    assert len(rig.model.requests) == 1


@pytest.mark.parametrize(
    ("rig", "silent"),
    [
        *((name, Think(600, aloud=False)) for name in ("codex-js", "claude")),
        *((name, Think(60)) for name in ("codex-js", "claude")),
        ("codex-js", Native("clock.sleep", {"duration_ms": 600_000})),
    ],
    indirect=["rig"],
)
async def test_thinking_and_sleeping_are_signs_of_life(rig, silent):
    playing = asyncio.create_task(rig.play(await rig.open(), silent))
    await eventually(lambda: len(rig.host.of(Alive)) >= 5)
    playing.cancel()
    await asyncio.wait([playing])


async def beats_of(rig):
    """How many signs of life come while a heartbeat has ten chances."""
    before = len(rig.host.of(Alive))
    for _ in range(10):
        await asyncio.sleep(turn._HEARTBEAT_SECONDS)
    return len(rig.host.of(Alive)) - before


async def test_a_command_is_a_sign_of_life_unless_the_engine_froze_and_only_while_it_runs(rig):
    sleep, running = sleeper()
    playing = asyncio.create_task(rig.play(await rig.open(), Think(0.1), Run(sleep), Hang()))
    await eventually(running)
    before = len(rig.host.of(Alive))
    await eventually(lambda: len(rig.host.of(Alive)) >= before + 5)

    engine = next(process for process in descendants() if process.name() == rig.name)
    engine.send_signal(signal.SIGSTOP)
    assert await beats_of(rig) <= 1
    engine.send_signal(signal.SIGCONT)

    running()[0].kill()
    await eventually(lambda: len(rig.model.requests) == 2)
    assert await beats_of(rig) <= 1
    playing.cancel()
    await asyncio.wait([playing])
