"""What the steps rely on, held on the local machine and on a remote one."""

import asyncio
import json
import os
import random
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from agent_runtime.artifacts import staging
from agent_runtime.core.config import McpServer
from agent_runtime.core.errors import ConfigError, Unavailable
from agent_runtime.demo.model import (
    Answer,
    Ask,
    Call,
    Fail,
    Hold,
    Overflow,
    Run,
    Say,
    Tokens,
    UsageLimit,
    Write,
)
from agent_runtime.engines.protocol import (
    Accepted,
    ContextOverflow,
    EngineError,
    LimitReached,
    Spent,
    ToolResult,
)
from agent_runtime.environments.setup import SetupDenied, SetupFailed
from agent_runtime.machines.protocol import Sight
from agent_runtime.policy.actions import Command, Edit, McpCall
from tests.engines import mcp_server
from tests.engines.test_contract import GREET, PIXEL
from tests.support.engines import descendants, eventually, sleeper
from tests.support.machine_rig import CONVERSATION, TOKEN, RecordingListener, machine_rig
from tests.support.repos import write
from tests.workflows.evaluation.test_preview import needs_browser
from write_agents import Declaration, collect, collect_folder

WITH_FOLDERS = Sight(conversation=CONVERSATION, folders=("inbox", "outbox", "staging"))


@pytest.fixture(params=["local", "remote"])
async def rig(request, tmp_path):
    async with machine_rig(tmp_path, remote=request.param == "remote") as rig:
        yield rig


async def test_a_turn_works_through_its_handler_and_the_runtime_gets_its_tree(rig):
    opened = await rig.open()
    assert (opened.root, opened.fresh, opened.warning) == ("/srv/ws", True, "")
    assert await rig.machine.install(CONVERSATION, None) == ()
    agent = await rig.agent(tools=(GREET,), instructions="Speak Korean.")
    odd = r"printf odd > $'caf\xe9\n'; ln -s app.py link; chmod +x app.py; touch a.log"
    reply = await rig.play(
        agent,
        Tokens(1000, 20),
        Run(odd),
        Run("touch unwelcome"),
        Write("수수료.py", "FEE = 2\n"),
        Call("greet", {"who": "심덩"}),
        Ask("어느 색?", ["red", "teal"]),
        Say("고쳤습니다."),
    )
    handler, asked = rig.handler, rig.model.requests[-1]
    assert (reply, rig.started.model) == ("고쳤습니다.", "gpt-5.5")
    assert handler.events[0] == Accepted(rig.started.thread)
    assert handler.actions == [
        Command(odd, rig.started.cwd),
        Command("touch unwelcome", "/srv/ws/wallet-api"),
        Edit(("/srv/ws/wallet-api/수수료.py",)),
    ]
    assert handler.calls == [("greet", {"who": "심덩"})]
    assert [(each.text, tuple(each.options)) for each in handler.questions] == [
        ("어느 색?", ("red", "teal"))
    ]
    assert "금요일에는 안 됩니다." in asked.tool_outputs[1]
    assert list(asked.tool_outputs[3:]) == ["greet was called", "teal"]
    assert "Speak Korean." in asked.text
    assert handler.of(Spent)[0].input_tokens == 1000

    base, tree = rig.last_target.base, await rig.machine.snapshot(CONVERSATION)
    assert {each.path: each.mode for each in await rig.repository.changes(base, tree)} == {
        "wallet-api/app.py": "executable",
        "wallet-api/caf\\xe9\n": None,
        "wallet-api/link": "symlink",
        "wallet-api/수수료.py": None,
    }
    assert await rig.repository.read(tree, "wallet-api/수수료.py") == b"FEE = 2\n"

    await rig.begin()
    assert not (await rig.open()).fresh
    reader = await rig.agent(Sight(CONVERSATION))
    await rig.play(reader, Run("ls; touch more 2>/dev/null || echo read-only"))
    assert rig.printed[-1].split() == ["a.log", "app.py", "read-only"]
    assert await rig.machine.snapshot(CONVERSATION) == rig.last_target.tree


async def test_a_checkout_that_is_assumed_unchanged_is_not_scanned_until_its_snapshot(rig):
    await rig.open()
    rig.machine.assume_unchanged(CONVERSATION)
    write(folder := await rig.checkout(), {"wallet-api/app.py": "FEE = 3\n"})
    await rig.open()
    assert (folder / "wallet-api/app.py").read_text() == "FEE = 3\n"
    assert await rig.machine.snapshot(CONVERSATION) != rig.last_target.tree


async def test_setup_runs_once_with_its_token_and_what_it_makes_is_no_change(rig):
    setup = 'mkdir deps; echo built > deps/a; echo "$REGISTRY" > deps/rc; echo "used $REGISTRY"'
    worker = {"setup": f"grep -q 'FEE = 1' app.py || exit 3; {setup}"}
    worker["setup_secrets"] = ["REGISTRY"]
    await rig.open(**worker)
    with pytest.raises(Unavailable, match="not built yet"):
        await rig.machine.install(CONVERSATION, None, build=False)
    listener, clean = RecordingListener(), rig.last_target.tree
    assert await rig.machine.install(CONVERSATION, listener) == ("wallet-api/deps",)
    started, (status, output) = listener.setups
    assert (started, status, TOKEN in output, len(output) > 5) == (worker["setup"], 0, False, True)
    assert "wallet-api/deps/rc" in listener.notices[0].ko

    await rig.play(await rig.agent(), Run("cat deps/*; echo $REGISTRY"), Write("app.py", "x\n"))
    assert rig.printed == ["built"]
    tree = await rig.machine.snapshot(CONVERSATION)
    changes = await rig.repository.changes(rig.last_target.base, tree)
    assert [each.path for each in changes] == ["wallet-api/app.py"]

    await rig.begin()
    await rig.open(tree=tree, **worker)
    with pytest.raises(SetupFailed, match="3") as raised:
        await rig.machine.install(CONVERSATION, RecordingListener())
    assert (type(raised.value), raised.value.code) == (SetupFailed, "setup_failed")
    assert raised.value.what.ko != raised.value.what.en
    listener = RecordingListener()
    assert await rig.machine.install(CONVERSATION, listener, as_for=clean) == ("wallet-api/deps",)
    assert listener.setups == []


async def test_an_untrusted_worker_loses_its_secrets(rig):
    env = {"PASSWORD": "hunter-two", "DEBUG": "1"}
    key = await rig.copy(untrusted=True, env=env)
    result = await rig.machine.check(key, "echo $PASSWORD/$DEBUG", RecordingListener())
    assert result.output.strip() == "/1"
    key = await rig.copy(untrusted=True, env=env, setup='echo "got [$PASSWORD]"; false')
    with pytest.raises(SetupDenied, match=r"env\.PASSWORD") as raised:
        await rig.machine.set_up(key, RecordingListener())
    assert raised.value.output == "got []"


async def test_a_host_is_reached_once_it_is_granted(rig):
    address, fetch = "api.test", "curl -s -o /dev/null -w '%{http_code}' http://api.test/"

    async def grant(name, arguments):
        rig.handler.granted_hosts.append(address)
        return ToolResult("Granted.")

    rig.handler.call_tool = grant
    await rig.open()
    await rig.play(await rig.agent(tools=(GREET,)), Run(fetch), Call("greet", {}), Run(fetch))
    assert ([each[:3] for each in rig.printed], len(rig.web.asked)) == (["403", "200"], 1)

    key = await rig.copy(setup=fetch)
    assert await rig.machine.set_up(key, RecordingListener([address])) == (address,)
    result = await rig.machine.check(key, fetch, listener := RecordingListener())
    assert (result.output[:3], listener.refusals) == ("403", [address])
    assert (await rig.machine.check(key, fetch, RecordingListener([address]))).output == "200"


async def test_checks_share_services_start_from_the_same_files_and_give_their_reports(rig):
    sleep, running = sleeper()
    service = {"command": f"echo up >> /tmp/starts; exec {sleep}", "ready": "test -e /tmp/starts"}
    report = """<testsuite><testcase name="수수료"><failure message="2 ≠ 1"/></testcase>
        <testcase name="fine"/></testsuite>"""
    rig.origin.commit({"wallet-api/canned": report})
    key = await rig.copy(services=[service], reports=["wallet-api/junit.xml"])
    assert await rig.machine.set_up(key, RecordingListener()) == ()

    async def check(command):
        return await rig.machine.check(key, command, RecordingListener())

    failed = await check(command := r"cp canned junit.xml; echo x > app.py; printf '틀림\xff'")
    assert (failed.command, failed.exit_code, failed.failed) == (command, 0, True)
    assert (failed.output[:2], len(failed.reported.cases)) == ("틀림", 2)
    assert [(case.key[-1], case.message) for case in failed.failures] == [("수수료", "2 ≠ 1")]
    passed = await check("cat app.py /tmp/starts")
    assert (passed.output, passed.failed, passed.reported) == ("FEE = 1\nup\n", False, None)
    assert (await check("echo '<testsuite' > junit.xml")).faults[0].ko
    assert not (await check("no-such-program")).started
    assert len(running()) == 1
    await rig.machine.stop_services(key)
    assert running() == []

    reviewer = await rig.agent(Sight(key, writable=True))
    await rig.play(reviewer, Run("touch more 2>/dev/null || cat wallet-api/app.py"))
    assert rig.printed == ["FEE = 1"]
    await rig.machine.stop_agent(reviewer)
    await rig.machine.close_copy(key)

    key = await rig.copy(services=["echo no disk; exit 7"])
    unserved = await check("true")
    assert (unserved.started, "no disk" in unserved.error.ko) == (False, True)


@needs_browser
@pytest.mark.slow
async def test_a_preview_gives_its_findings_and_a_screenshot(rig):
    rig.origin.commit({"wallet-api/index.html": "<script>console.error('broken till')</script>"})
    preview = {"command": "python3 -m http.server $PORT", "port": 8000, "flows": [{"name": "결제"}]}
    key, listener = await rig.copy(preview=preview), RecordingListener()
    (result,) = await rig.machine.preview(key, listener)
    assert (result.command, result.failed) == ("preview: 결제", True)
    assert ["broken till" in problem for problem in result.problems] == [True]
    assert result.screenshot.startswith(b"\x89PNG")
    assert listener.steps


async def test_a_turn_takes_images_a_schema_and_steering(rig):
    agent, release = await rig.agent(Sight()), threading.Event()
    schema = {"type": "object", "properties": {"fine_by_me": {"type": "boolean"}}}
    images = (rig.host.storage.put(PIXEL),)
    reply = await rig.play(agent, Answer({"fine_by_me": True}), images=images, output_schema=schema)
    (asked,) = rig.model.requests
    assert json.loads(reply) == {"fine_by_me": True}
    assert ("image/png" in asked.text, asked.body["text"]["format"]["schema"]) == (True, schema)

    assert not await rig.machine.steer(agent, "too early")
    rig.model.on("청록", Say("Heard."))
    turn = asyncio.create_task(rig.play(agent, Hold(release), Say("Nearly done.")))
    await eventually(lambda: len(rig.model.requests) == 2)
    assert await rig.machine.steer(agent, "청록으로")
    release.set()
    assert await turn == "Heard."
    await rig.machine.stop_agent(agent)
    assert not await rig.machine.steer(agent, "too late")


async def test_errors_keep_their_kind_code_and_words(rig):
    async def failure(*steps):
        with pytest.raises(EngineError) as raised:
            await rig.play(await rig.agent(Sight()), *steps)
        assert raised.value.message.ko
        return raised.value

    resets_at = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=2)
    limit = await failure(UsageLimit(resets_at))
    assert (type(limit), limit.code, limit.resets_at) == (LimitReached, "rate_limited", resets_at)
    assert type(await failure(Overflow())) is ContextOverflow
    assert (await failure(Fail(401))).code == "engine_login"

    async def broken(action):
        raise KeyError("the gate broke")

    rig.handler.permit = broken
    with pytest.raises(KeyError, match="the gate broke"):
        await rig.play(await rig.agent(Sight()), Run("echo ran"))
    assert rig.printed == []


async def test_a_cancelled_turn_ends_its_commands_and_keeps_its_files(rig):
    sleep, running = sleeper()
    await rig.open()
    agent = await rig.agent(Sight(CONVERSATION, True, None, CONVERSATION, ("outbox",)))
    command = f"echo half | tee app.py /srv/outbox/a.txt; setsid {sleep} & {sleep}"
    turn = asyncio.create_task(rig.play(agent, Run(command)))
    await eventually(lambda: len(running()) == 2)
    turn.cancel()
    await asyncio.wait([turn])
    await rig.machine.stop_agent(agent)
    assert (turn.cancelled(), running()) == (True, [])
    assert (rig.host.storage.folder(CONVERSATION, "outbox") / "a.txt").read_text() == "half\n"
    tree = await rig.machine.snapshot(CONVERSATION)
    assert await rig.repository.read(tree, "wallet-api/app.py") == b"half\n"


async def test_only_a_warm_engine_outlives_close_and_a_thread_outlives_its_engine(rig):
    before, (sleep, running) = set(descendants()), sleeper()
    key = await rig.copy(services=[{"command": sleep, "ready": "true"}])
    await rig.machine.check(key, "true", RecordingListener())
    await rig.agent(Sight(key))
    await rig.machine.check(await rig.copy(), "true", RecordingListener())
    await rig.machine.close()
    await rig.machine.close()
    assert not await rig.machine.steer("agt_gone", "too late")
    await rig.machine.stop_agent("agt_gone")
    await rig.working.spares.close()
    assert (running(), set(descendants())) == ([], before)

    async def converse(thread, keep_warm):
        """Gives the processes that served it."""
        await rig.begin()
        await rig.open()
        await rig.working.spares.close()
        agent = await rig.agent(session=CONVERSATION, thread=thread)
        await rig.play(agent, Say("Yes."))
        serving = set(descendants()) - before
        await rig.machine.stop_agent(agent, keep_warm)
        await rig.machine.close()
        return serving

    first, thread = await converse("no such thread", True), rig.started.thread
    assert first == await converse(thread, False) != set()
    assert set(descendants()) == before
    assert first.isdisjoint(await converse(thread, False))
    assert (rig.started.thread, len(rig.model.requests[-1].prompts)) == (thread, 3)


async def test_a_new_config_stops_warm_engines_and_withdraws_a_key(rig):
    before = set(descendants())
    await rig.machine.stop_agent(await rig.agent(Sight(), session=CONVERSATION), keep_warm=True)
    assert await rig.reach.renew(CONVERSATION)
    rig.adopt(rig.host.config.with_environment(rig.environment))
    await rig.reach.stop_engines()
    assert (set(descendants()), await rig.reach.renew(CONVERSATION)) == (before, False)
    with pytest.raises(ConfigError, match="KEY"):
        await rig.agent(Sight())


async def test_an_mcp_server_gets_its_token_and_its_calls_pass_the_gate(rig):
    script = Path(mcp_server.__file__)
    server = McpServer(command=("python3", str(script)), mounts=(script,), pass_env=("DOCS_TOKEN",))
    config = rig.host.config.model_copy(update={"mcp": {"docs": server}})
    rig.adopt(config.with_environment({**config.environment, "DOCS_TOKEN": "the-librarian"}))
    calls = (Call("docs__search", {"query": query}) for query in ("fees", "unwelcome"))
    await rig.play(await rig.agent(Sight(), mcp=("docs",)), *calls, Run("env"))
    found, refused, variables = rig.model.requests[-1].tool_outputs
    assert rig.handler.actions[0] == McpCall("docs", "search", {"query": "fees"})
    assert ("found fees as the-librarian" in found, "금요일" in refused) == (True, True)
    assert "the-librarian" not in variables


async def test_the_inbox_is_read_only_and_the_outbox_is_judged_as_the_agent_left_it(rig):
    rig.configure(artifacts={"max_bytes": 2**21})
    await rig.begin()
    large = random.Random(1).randbytes(3 * 2**20)
    inbox, outbox = (rig.host.storage.folder(CONVERSATION, each) for each in ("inbox", "outbox"))
    write(inbox, {"보고서 (1).txt": "안녕\n", "large.bin": large})
    agent = await rig.agent(WITH_FOLDERS)
    script = r"""cd /srv/outbox; in=../in; touch $in/x 2>/dev/null || wc -c < $in/large.bin
        mkdir 차트; cp $in/*.txt '차트/매출 1.txt'; cp $in/large.bin large.txt; : > empty.txt
        head -c 2000000 /dev/zero | tr '\0' a > full.txt; echo odd > $'caf\xe9.txt'
        ln -s $in/large.bin link.txt; ln -s $in folder; mkfifo pipe.txt
        echo x > one.txt; ln one.txt two.txt"""
    await rig.play(agent, Run(script))
    found = collect_folder(outbox, [".txt"], 10, 2**21)
    assert rig.printed == [str(len(large))]
    assert {file.path: file.content for file in found.files} == {
        "full.txt": b"a" * 2_000_000,
        "차트/매출 1.txt": "안녕\n".encode(),
    }
    assert {each.path: each.fault.code for each in (*found.problems, *found.violations)} == {
        "caf\\xe9.txt": "invisible",
        "empty.txt": "empty",
        "folder": "extension",
        "large.txt": "too_large",
        "link.txt": "link",
        "one.txt": "hard_link",
        "pipe.txt": "irregular",
        "two.txt": "hard_link",
    }
    assert (outbox / os.fsdecode(b"caf\xe9.txt")).read_text() == "odd\n"

    await rig.play(agent, Run("cmp /srv/outbox/large.txt /srv/in/large.bin && echo intact"))
    staging.reset(outbox)
    write(inbox, {"large.bin": None, "next.txt": "x"})
    await rig.play(agent, Run("ls /srv/in | wc -l; cat /srv/in/next.txt; ls /srv/outbox"))
    assert (rig.printed[1:], list(outbox.iterdir())) == (["intact", "2\nx"], [])


async def test_drafts_are_staged_and_clutter_hides_no_declared_file(rig):
    folder = rig.host.storage.folder(CONVERSATION, "staging")
    write(folder, {"report.md": "draft\n", "old/gone.md": "x"})
    script = """cd /srv/out; echo final >> report.md; rm -r old; mkdir -p notes assets/icons
        touch assets/{1..500}.svg; echo hello > notes/계획.md"""
    await rig.play(await rig.agent(WITH_FOLDERS), Run(script))
    found = collect(Declaration("fees", ("report.md", "notes/계획.md")), folder, 100)
    assert [file.content for file in found.files] == [b"draft\nfinal\n", b"hello\n"]
    assert (found.violations[-1].fault.code, (folder / "old").exists()) == (
        "more_undeclared",
        False,
    )


async def test_two_agents_fill_one_outbox(rig):
    first, second = await rig.agent(WITH_FOLDERS), await rig.agent(WITH_FOLDERS)
    release = threading.Event()
    slow = asyncio.create_task(rig.play(first, Run("echo 1 > /srv/outbox/a.txt"), Hold(release)))
    await eventually(lambda: rig.printed)
    await rig.play(second, Run("echo 2 > /srv/outbox/b.txt"))
    release.set()
    await slow
    outbox = rig.host.storage.folder(CONVERSATION, "outbox")
    assert sorted(file.read_text() for file in outbox.iterdir()) == ["1\n", "2\n"]
