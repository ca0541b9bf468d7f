"""What the workflows rely on, held on both real binaries and on the scripted engine.

Each engine runs its default model. Codex also runs one that has plain function tools.
"""

import asyncio
import base64
import dataclasses
import json
import threading

import pytest

from agent_runtime.core.config import AgentChoice
from agent_runtime.demo.model import (
    Answer,
    Ask,
    Call,
    Fail,
    Hang,
    Hold,
    Native,
    Overflow,
    Run,
    Say,
    Tokens,
    Write,
)
from agent_runtime.engines.channel import LINE_LIMIT
from agent_runtime.engines.protocol import (
    Accepted,
    EngineCrashed,
    EngineError,
    Prompt,
    Question,
    Spent,
    ToolSpec,
)
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.policy.actions import Command, Edit
from tests.support.engines import ENGINES, KEY, descendants, eventually, rigged, sleeper
from tests.support.scripted_engine import ScriptedEngine

GREET = ToolSpec("greet", "Greets.", {"type": "object", "properties": {"who": {"type": "string"}}})
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture(params=ENGINES)
async def rig(request, tmp_path):
    async with rigged(tmp_path, *ENGINES[request.param]) as rig:
        yield rig


async def test_a_turn_runs_edits_calls_and_asks_through_the_host(rig):
    (rig.workspace / "수수료.py").write_text("FEE = 1\n")
    engine = await rig.open(tools=(GREET,))
    reply = await rig.play(
        engine,
        Say("Looking."),
        Run("cat 수수료.py"),
        Run("echo 'it'\\''s broken'; exit 3"),
        Write("수수료.py", "FEE = 2\n"),
        Call("greet", {"who": "심덩"}),
        Ask("Which colour?", ["red", "teal"]),
        Say("고쳤습니다."),
    )
    host = rig.host
    assert reply.text == "고쳤습니다."
    assert host.actions == [
        Command("cat 수수료.py", "/srv/ws"),
        Command("echo 'it'\\''s broken'; exit 3", "/srv/ws"),
        Edit(("/srv/ws/수수료.py",)),
    ]
    assert {file.name: file.read_text() for file in rig.workspace.iterdir()} == {
        "수수료.py": "FEE = 2\n"
    }
    assert host.calls == [("greet", {"who": "심덩"})]
    assert host.questions == [Question("Which colour?", ("red", "teal"))]
    assert "greet was called" in rig.last.tool_outputs[-2]
    assert "teal" in rig.last.tool_outputs[-1]
    assert host.events[0] == Accepted(rig.thread)
    outputs = [(output.text.strip(), output.exit_code) for output in host.activities("output")]
    assert outputs == [("FEE = 1", 0), ("it's broken", 3)]
    assert [said.text for said in host.activities("message")] == ["Looking.", "고쳤습니다."]
    assert "".join(said.text for said in host.activities("delta")) == "Looking.고쳤습니다."
    assert [edit.text for edit in host.activities("edit")] == ["/srv/ws/수수료.py"]


async def test_what_is_refused_is_not_done_and_the_agent_learns_why(rig):
    engine = await rig.open()
    reply = await rig.play(engine, Run("touch unwelcome"), Write("unwelcome.txt", "x"), Say("Oh."))
    assert reply.text == "Oh."
    assert list(rig.workspace.iterdir()) == []
    assert [request.text.count("금요일에는 안 됩니다.") for request in rig.model.requests] == [
        0,
        1,
        2,
    ]


async def test_an_error_in_the_host_is_no_permission(rig):
    async def broken(_):
        raise KeyError("the gate broke")

    rig.host.permit = broken
    engine = await rig.open()
    with pytest.raises(KeyError, match="the gate broke"):
        await rig.play(engine, Run("touch made"))
    assert list(rig.workspace.iterdir()) == []


async def test_usage_model_effort_key_and_text_arrive_as_given(rig):
    name = {"codex": "gpt-5.6-sol", "claude": "claude-sonnet-4-6"}[rig.name]
    engine = await rig.open(choice=AgentChoice(engine=rig.name, model=name, effort="low"))
    await rig.play(engine, Tokens(1000, 20, cached=300), Run("true"), Tokens(2000, 5), Say("Ok."))
    spent = rig.host.of(Spent)
    assert sum(each.input_tokens for each in spent) == 3000
    assert sum(each.cached_tokens for each in spent) == 300
    assert sum(each.output_tokens for each in spent) == 25
    assert (spent[-1].context_tokens, spent[-1].context_window > 100_000) == (2005, True)
    assert engine.model == rig.last.model == name
    assert rig.last.body["reasoning" if rig.name == "codex" else "output_config"]["effort"] == "low"
    assert any(KEY in value for value in rig.last.headers.values())

    await engine.turn(Prompt("/clear @/etc/hosts \ud83d"), rig.host)
    assert rig.last.prompts[1:] == ("/clear @/etc/hosts ?",)


async def test_images_and_structured_output(rig):
    (image := rig.folder / "shot").write_bytes(PIXEL)
    schema = {"type": "object", "properties": {"fine_by_me": {"type": "boolean"}}}
    engine = await rig.open()
    await engine.turn(Prompt("first"), rig.host)
    reply = await rig.play(
        engine, Answer({"fine_by_me": True}), images=(image,), output_schema=schema
    )
    assert json.loads(reply.text) == {"fine_by_me": True}
    asked = rig.model.requests[1]
    assert asked.prompts[0] == "first"
    assert "image/png" in asked.text
    assert "fine_by_me" in json.dumps(asked.body)
    assert (await rig.play(engine, Say("Plain again."))).text == "Plain again."
    image.write_text("<svg/>")
    with pytest.raises(EngineError, match="is not a PNG"):
        await rig.play(engine, images=(image,))


@pytest.mark.parametrize(
    "held", [Run("true"), Say("Nearly done.")], ids=["at a call", "at the end"]
)
async def test_steering_reaches_the_turn_in_progress(rig, held):
    engine = await rig.open()
    assert not await engine.steer("too early")
    release = threading.Event()
    heard = lambda request: Say(f"Heard: {'in teal' in request.text}")  # noqa: E731
    rig.model.on("in teal", heard)
    steps = (held, heard) if isinstance(held, Run) else (held,)
    turn = asyncio.create_task(rig.play(engine, Hold(release), *steps))
    await eventually(lambda: rig.model.requests)
    assert await engine.steer("Do it in teal.")
    release.set()
    assert (await turn).text == "Heard: True"
    assert not await engine.steer("too late")
    assert (await rig.play(engine, Say("Next."))).text == "Next."


@pytest.mark.parametrize(
    ("refusal", "code"),
    [(Fail(401), "engine_login"), (Fail(400), "model_error"), (Overflow(), "context_overflow")],
)
async def test_a_model_error_ends_the_turn_with_its_cause(rig, refusal, code):
    engine = await rig.open()
    with pytest.raises(EngineError) as raised:
        await rig.play(engine, refusal)
    assert raised.value.code == code
    assert len(rig.model.requests) <= 12
    assert not engine.alive


async def test_huge_output_does_not_break_the_turn(rig):
    engine = await rig.open()
    flood = Run("head -c 20000000 /dev/zero | base64")
    reply = await rig.play(engine, flood, Say("가" * (LINE_LIMIT // 3 + 1000)))
    assert reply.text.startswith("가가가")
    assert max(len(getattr(event, "text", "")) for event in rig.host.events) < 70_000


async def test_a_thread_resumes_with_new_instructions_and_tools(rig):
    engine = await rig.open(instructions="Speak Korean.")
    first = rig.thread
    await engine.turn(Prompt("one"), rig.host)
    assert "Speak Korean." in rig.last.text
    for prompt in ("two", "three"):
        await engine.close()
        engine = await rig.open(first, instructions="Speak Welsh.", tools=(GREET,))
        await engine.turn(Prompt(prompt), rig.host)
        assert rig.last.text.count("Speak Welsh.") == 1
    assert (rig.thread, rig.last.prompts) == (first, ("one", "two", "three"))
    await rig.play(engine, Call("greet", {}))
    assert rig.host.calls == [("greet", {})]


async def test_a_spare_adopts_a_launch(rig):
    engine = await rig.start()
    launch = dataclasses.replace(rig.launch, instructions="Be brief.", tools=(GREET,))
    engine.adopt(launch)
    await engine.open_thread(None)
    await engine.turn(Prompt("one"), rig.host)
    assert "Be brief." in rig.last.text
    assert "greet" in rig.last.tool_names
    engine.adopt(dataclasses.replace(launch, instructions="Be kind."))
    await engine.turn(Prompt("two"), rig.host)
    assert "Be kind." in rig.last.text
    assert rig.last.prompts == ("one", "two")


async def test_after_a_crash_the_thread_resumes_and_the_pending_command_never_runs(rig):
    engine = await rig.open()
    first = rig.thread
    await engine.turn(Prompt("remember me"), rig.host)

    async def crash(_):
        program = "bash" if isinstance(engine, ScriptedEngine) else rig.name
        next(process for process in descendants() if process.name() == program).kill()
        await asyncio.Event().wait()

    rig.host.permit = crash
    with pytest.raises(EngineCrashed, match="stopped unexpectedly"):
        await rig.play(engine, Run("touch made"))
    assert not engine.alive
    del rig.host.permit
    engine = await rig.open(first)
    assert (await rig.play(engine, Say("Back."))).text == "Back."
    assert (rig.thread, rig.last.prompts[0]) == (first, "remember me")
    assert list(rig.workspace.iterdir()) == []


@pytest.mark.parametrize("doing", ["a question", "a command"])
async def test_a_thread_that_was_closed_in_the_middle_resumes(rig, doing):
    sleep, running = sleeper()

    async def never_answer(questions):
        rig.host.questions += questions
        await asyncio.Event().wait()

    rig.host.ask = never_answer
    engine = await rig.open()
    first = rig.thread
    rig.model.on("the request", Ask("Which?") if doing == "a question" else Run(sleep))
    turn = asyncio.create_task(engine.turn(Prompt("the request"), rig.host))
    await eventually(lambda: rig.host.questions or running())
    turn.cancel()
    await asyncio.wait([turn])
    await engine.close()

    assert (await rig.play(await rig.open(first), Say("Back."))).text == "Back."
    assert (rig.thread, rig.last.prompts[0].strip()) == (first, "the request")
    assert len(rig.host.questions) + len(rig.host.actions) == 1, "nothing is done again"


@pytest.mark.parametrize("rig", ["codex-js"], indirect=True)
async def test_a_question_that_does_not_block_holds_the_turn_until_it_is_answered(rig):
    answer = asyncio.Event()

    async def ask(questions):
        rig.host.questions += questions
        await answer.wait()
        return ["$teal", "내일"]

    rig.host.ask = ask
    asked = [{"title": "Which colour?", "options": ["red", "teal"]}, {"title": "When?"}]
    engine = await rig.open()
    steps = Native("functions.request_user_input_async", {"questions": asked}), Say("I will wait.")
    turn = asyncio.create_task(rig.play(engine, *steps))
    await eventually(
        lambda: engine._turn and engine._turn.input.idle.is_set() and rig.host.questions
    )
    assert await engine.steer("meanwhile")
    await eventually(lambda: len(rig.host.activities("message")) == 2)
    await engine._turn.input.idle.wait()
    assert not turn.done()
    rig.model.on("Answers to", Say("Teal."))
    answer.set()

    assert (await turn).text == "Teal."
    assert rig.host.questions == [Question("Which colour?", ("red", "teal")), Question("When?", ())]
    assert "Q: Which colour?\nA: $teal\n\nQ: When?\nA: 내일" in rig.last.text
    assert "replaces any earlier one" in rig.last.text


@pytest.mark.parametrize("damage", ["garbled", "cut to its first line"])
async def test_a_thread_that_cannot_be_had_gives_a_fresh_one(rig, damage):
    engine = await rig.open("../no such thread")
    lost = rig.thread
    await engine.turn(Prompt("one"), rig.host)
    await engine.close()
    (record,) = rig.launch.home.rglob(f"*{lost}.jsonl")
    head = record.read_bytes().splitlines(keepends=True)[0]
    record.write_bytes(b"\xff not a record\n" if damage == "garbled" else head)
    engine = await rig.open(lost)
    await engine.turn(Prompt("two"), rig.host)
    assert rig.thread != lost
    assert rig.last.prompts == ("two",)


@pytest.mark.parametrize("sandboxed", [True, False])
async def test_no_process_outlives_its_turn_or_a_cancel(rig, sandboxed):
    rig.sandbox = Sandbox(sandboxed)
    before = descendants()
    sleep, running = sleeper()
    engine = await rig.open()
    await rig.play(engine, Run(f"setsid {sleep} >/dev/null 2>&1 & sleep 0.1"), Write("a", "b"))
    assert running() == []
    assert engine.alive
    assert (rig.host.actions[0].cwd, rig.host.actions[1]) == ("/srv/ws", Edit(("/srv/ws/a",)))

    turn = asyncio.create_task(rig.play(engine, Run(f"setsid {sleep} & {sleep}")))
    await eventually(lambda: len(running()) == 2)
    turn.cancel()
    await asyncio.wait([turn])
    await engine.close()
    assert running() == []
    assert descendants() == before


async def test_closing_ends_a_turn_that_waits_for_the_model(rig):
    engine = await rig.open()
    turn = asyncio.create_task(rig.play(engine, Hang()))
    await eventually(lambda: rig.model.requests)
    await engine.close()
    with pytest.raises(EngineCrashed):
        await turn


@pytest.mark.parametrize("rig", ["claude"], indirect=True)
async def test_json_in_plain_words_answers_a_schema_and_nothing_else(rig):
    engine = await rig.open()
    said = Say('{"fine": true}')
    reply = await rig.play(engine, said, Say("As I said."), output_schema={"type": "object"})
    assert json.loads(reply.text) == {"fine": True}
    assert (await rig.play(engine, said, Say("In words."))).text.endswith("In words.")
