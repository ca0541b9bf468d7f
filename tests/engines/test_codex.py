"""What is Codex's alone."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
from codex_cli_bin import bundled_codex_path

from agent_runtime.core.view import WORKSPACE, Mount, View
from agent_runtime.demo.model import Ask, Call, Native, Run, Say, Write
from agent_runtime.engines.channel import LINE_LIMIT
from agent_runtime.engines.codex_rpc import AppServer
from agent_runtime.engines.protocol import Prompt, Spent, ToolSpec
from agent_runtime.policy.actions import Edit
from tests.support.engines import KEY, descendants
from tests.support.repos import write

pytestmark = pytest.mark.parametrize("rig", ["codex"], indirect=True)

ANSWERS = {
    "decision": "FileChangeRequestApprovalResponse",
    "answers": "ToolRequestUserInputResponse",
    "success": "DynamicToolCallResponse",
}


async def test_all_that_we_send_fits_the_schema_that_codex_generates(rig, monkeypatch):
    mounts = (Mount(bundled_codex_path(), "/codex"), Mount(rig.workspace, "/out", writable=True))
    generate = "/codex app-server generate-json-schema --experimental --out /out"
    assert (await rig.sandbox.run(View(mounts, "/"), generate, timeout=60)).exit_code == 0
    sent, send = [], AppServer.send

    def recording(server, message):
        sent.append(json.loads(json.dumps(message)))
        send(server, message)

    monkeypatch.setattr(AppServer, "send", recording)
    (image := rig.folder / "image").write_bytes(b"GIF89a")
    engine = await rig.open("unknown", instructions="Hi.", tools=(ToolSpec("tool", "A tool.", {}),))

    async def steer_first(action, permit=rig.host.permit):
        if isinstance(action, Edit):
            assert await engine.steer("More.")
            await engine._turn.ping()
        return await permit(action)

    rig.host.permit = steer_first
    steps = (Run("unwelcome"), Call("tool"), Ask("Sure?"), Write("a", "b"))
    await rig.play(engine, *steps, images=(image,), output_schema={"type": "object"})

    def schema(name):
        return json.loads((rig.workspace / f"{name}.json").read_text())

    requests = schema("ClientRequest")
    shapes = {one["properties"]["method"]["enum"][0]: one for one in requests["oneOf"]}
    for message in sent:
        if "result" in message:
            (name,) = (name for key, name in ANSWERS.items() if key in message["result"])
            jsonschema.Draft7Validator(schema(name)).validate(message["result"])
        elif "id" in message:
            name = shapes[message["method"]]["properties"]["params"]["$ref"].rpartition("/")[2]
            shape = {**requests["definitions"][name], "definitions": requests["definitions"]}
            # Codex ignores a field that it does not know, so a misspelt one must fail here.
            shape["additionalProperties"] = False
            jsonschema.Draft7Validator(shape).validate(message["params"])
    assert len({message["method"] for message in sent if "method" in message}) == 9


async def test_a_rename_names_both_ends_and_a_patch_too_large_to_read_is_refused(rig):
    (rig.workspace / "old").write_text("a\n")
    rename = "*** Begin Patch\n*** Update File: old\n*** Move to: new\n@@\n-a\n+b\n*** End Patch"
    engine = await rig.open()
    await rig.play(engine, Run(f"apply_patch <<'END'\n{rename}\nEND"))
    await rig.play(engine, Write("huge", "x" * LINE_LIMIT))
    assert rig.host.actions == [Edit(("/srv/ws/old", "/srv/ws/new"))]
    assert [path.name for path in rig.workspace.iterdir()] == ["new"]
    assert "too large" in rig.last.text


async def test_a_shell_cannot_be_typed_into_past_the_gate(rig):
    def type_into_it(request):
        session = int(request.tool_outputs[-1].split("session ID ")[1].split()[0])
        return Native("write_stdin", {"session_id": session, "chars": "touch typed\n"})

    engine = await rig.open()
    shell = {"cmd": "bash; sleep 600", "yield_time_ms": 250}
    await rig.play(
        engine,
        Native("exec_command", {**shell, "tty": True}),
        Native("exec_command", shell),
        type_into_it,
    )
    assert len(rig.host.actions) == 1
    assert list(rig.workspace.iterdir()) == []


async def test_an_endpoint_needs_no_key_and_may_state_its_window(rig):
    rig.configure(api_key_env=None, model="local-model", context_window=40_000)
    assert (await rig.play(await rig.open(), Say("Hi."))).text == "Hi."
    assert "authorization" not in rig.last.headers
    assert 36_000 < rig.host.of(Spent)[-1].context_window <= 40_000


async def test_no_stand_in_takes_a_name_in_the_checkout_or_makes_tmp_a_repository(rig):
    (git := rig.workspace / ".git").mkdir()
    mounts = (*rig.launch.view.mounts, Mount(git, f"{WORKSPACE}/.git", writable=True))
    engine = await rig.open(view=View(mounts))
    await rig.play(engine, Run("mkdir .agents /tmp/.git && touch .git/index && ls -A .git"))

    (output,) = rig.host.activities("output")
    assert (output.exit_code, output.text.split()) == (0, ["index"])


async def test_a_turn_keeps_no_second_history_and_rouses_no_watcher_of_the_home(rig):
    """Each costs Codex about a tenth of a warm turn."""
    engine = await rig.open()
    await rig.play(engine, Say("Hello."))
    home = rig.launch.home

    (codex,) = [process for process in descendants() if process.name() == "codex"]
    descriptors = Path(f"/proc/{codex.pid}/fdinfo").iterdir()
    watched = set(re.findall(r"inotify wd:\w+ ino:(\w+)", "".join(map(_read, descriptors))))
    assert f"{(home / 'skills').stat().st_ino:x}" in watched
    assert f"{home.stat().st_ino:x}" not in watched
    (record,) = home.glob("sessions/**/*.jsonl")
    assert json.loads(record.read_text().partition("\n")[0])["payload"]["history_mode"] == "legacy"


async def test_a_start_tries_out_no_bubblewrap_and_rebuilds_no_index(rig):
    """Together they would more than double the time of a start."""
    engine = await rig.open()
    await rig.play(engine, Say("Hello."))
    (codex,) = [process for process in descendants() if process.name() == "codex"]
    path = f"/proc/{codex.pid}/root{codex.environ()['PATH']}"
    assert (bool(shutil.which("rg", path=path)), shutil.which("bwrap", path=path)) == (True, None)
    await engine.close()

    kept = {index.name: index.read_bytes() for index in rig.launch.home.glob("*.sqlite*")}
    assert [name for name in kept if name.startswith("state")]
    assert sum(map(len, kept.values())) < 2**20
    assert not [name for name in kept if KEY.encode() in kept[name]]
    await rig.play(await rig.open(rig.thread), Say("Again."))
    assert len(rig.last.prompts) == 2


async def test_a_damaged_index_costs_no_session(rig):
    engine = await rig.open()
    await rig.play(engine, Say("Hello."))
    await engine.close()
    for index in rig.launch.home.glob("*.sqlite"):
        index.write_bytes(index.read_bytes()[:5000])

    await rig.play(await rig.open(rig.thread), Say("Again."))

    assert len(rig.last.prompts) == 2


async def test_a_mention_brings_in_no_skill_from_the_checkout(rig):
    engine = await rig.open()
    for name in ("release", "deploy"):
        skill = f"---\nname: {name}\ndescription: How.\n---\nAn agent wrote this.\n"
        write(rig.workspace, {f".agents/skills/{name}/SKILL.md": skill})
        await engine.turn(Prompt(f"Use ${name} now."), rig.host)

    assert "Use $deploy now." in rig.last.text
    assert "An agent wrote this." not in rig.last.text


def _read(descriptor):
    with contextlib.suppress(FileNotFoundError):
        return descriptor.read_text()
    return ""
