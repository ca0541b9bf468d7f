"""Each flood here is small and bounded, and would end by itself if no limit held."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from agent_runtime.core.causes import cause_of_output
from agent_runtime.core.config import Config, Limits
from agent_runtime.core.config.projects import Service
from agent_runtime.core.view import WORKSPACE, Mount, View
from agent_runtime.demo.model import Run, Say
from agent_runtime.engines import sandbox_processes
from agent_runtime.engines.channel import Channel
from agent_runtime.engines.container import Container
from agent_runtime.engines.limits import rlimit_binds
from agent_runtime.engines.protocol import EngineCrashed
from agent_runtime.engines.proxy import Traffic
from agent_runtime.engines.sandbox import PYTHON, Finished, Sandbox
from agent_runtime.engines.services import ServiceFailed, start_services
from tests.support.engines import sleeper

SMALL = Limits(sandbox_memory_mb=128, sandbox_processes=64, sandbox_scratch_mb=4)
NOTHING = View((), "/tmp")
CROWD = "for n in $(seq 80); do sleep 20 & done; wait"


def python(code):
    return f"{' '.join(PYTHON)} -c '{code}'"


def holding(megabytes, seconds=20):
    return python(f'import time; held = b"x" * ({megabytes} << 20); time.sleep({seconds})')


def keys(text):
    return set(re.findall(r"`limits\.sandbox_(\w+)`", text))


def container(view=NOTHING, limits=SMALL):
    return Container(Sandbox(True, limits=limits), view, Traffic())


async def run(command, limits=SMALL):
    async with container(limits=limits) as box:
        return await box.run(command, timeout=60)


@pytest.mark.parametrize("folder", ["/tmp", "/home/agent", "/dev/shm"])
async def test_scratch_space_ends_at_its_limit(folder):
    done = await run(f"head -c 8M /dev/zero 2>&- >{folder}/big; stat -c %s {folder}/big; false")

    assert int(done.output.split()[0]) == 4 * 2**20
    assert cause_of_output(done.output).startswith(
        f"The sandbox's limit: {folder} is full, at 4 MB"
    )
    assert keys(done.output) == {"scratch_mb"}


async def test_a_command_that_cleans_up_after_filling_its_space_still_gets_the_key():
    done = await run("head -c 8M /dev/zero >big; status=$?; rm big; exit $status")
    assert keys(done.output) == {"scratch_mb"}


async def test_output_alone_is_never_a_hit():
    passed = await run("echo No space left on device")
    failed = await run("echo No space left on device; false")

    assert passed == Finished(0, "No space left on device\n")
    assert (failed.limits_hit, "may have been full" in failed.output) == ((), True)


async def test_no_folder_in_memory_is_both_writable_and_large(rig):
    (rig.workspace / "private").mkdir()
    rig.sandbox = Sandbox(True, [rig.workspace / "private"], limits=Limits(sandbox_scratch_mb=8))
    survey = "df -k --output=size,target -t tmpfs | while read size to; do"
    survey += ' [ -d "$to" -a -w "$to" ] && echo $size $to; done >sizes'
    await rig.play(await rig.open(), Run(survey), Say("Done."))

    lines = map(str.split, (rig.workspace / "sizes").read_text().splitlines())
    sizes = {folder: int(size) for size, folder in lines}
    assert {"/tmp", "/dev/shm", "/home/agent", "/srv/home", "/srv/ws/private"} <= set(sizes)
    sizes.pop("/srv/ws", None)  # The host's own folder, listed where its /tmp is in memory.
    assert max(sizes.values()) == 8 * 1024


async def test_memory_is_counted_for_the_whole_sandbox_and_the_largest_process_goes():
    done = await run(f"{holding(40)} & {holding(100)}; echo ended with $?; kill $! && echo spared")

    assert "ended with 137\nspared" in done.output
    assert keys(done.output) == {"memory_mb"}


async def test_files_in_scratch_space_count_as_memory():
    limits = SMALL.model_copy(update={"sandbox_scratch_mb": 100})
    done = await run(f"head -c 90M /dev/zero >big; {holding(60)}", limits)
    assert (done.exit_code, keys(done.output)) == (137, {"memory_mb"})


async def test_what_forks_share_and_what_is_only_reserved_is_not_counted():
    code = "import mmap, os, time; held = bytes(range(256)) * (60 << 12)"
    code += "; reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE); os.fork(); os.fork()"
    assert await run(python(f"{code}; time.sleep(0.5)")) == Finished(0, "")


@pytest.mark.parametrize("kind", ["processes", "threads"])
async def test_too_many_end_the_command_and_the_next_one_starts_afresh(kind):
    threads = "import threading as t, time\nfor _ in range(80): "
    threads += "t.Thread(target=time.sleep, args=[20]).start()"
    async with container() as box:
        done = await box.run(CROWD if kind == "processes" else python(threads), timeout=60)
        assert (done.exit_code, keys(done.output)) == (137, {"processes"})
        assert await box.run("true", timeout=60) == Finished(0, "")


async def test_a_sandbox_that_stays_over_the_limit_is_ended_and_its_neighbour_is_not():
    box, (sleep, running) = Sandbox(True, limits=SMALL), sleeper()
    async with await box.spawn(NOTHING, sleep.split()) as neighbour:
        done = await box.run(NOTHING, CROWD, timeout=60)

        assert (done.exit_code, keys(done.output)) == (137, {"processes"})
        assert (neighbour.limits_hit, len(running())) == ([], 1)


async def test_a_burst_of_forks_meets_the_rlimit_unless_the_user_is_root():
    code = "import os, time\nfor _ in range(120): os.fork() or (time.sleep(20), os._exit(0))"
    async with container(limits=Limits(sandbox_processes=64)) as box:
        limit = (await box.run("ulimit -Hu", timeout=60)).output
        done = await box.run(python(f"{code}\ntime.sleep(20)"), timeout=60)

    assert (limit == "96\n") == rlimit_binds(os.getuid())
    assert (done.exit_code != 0, keys(done.output)) == (True, {"processes"})


async def test_the_users_other_processes_do_not_count():
    async with container() as first, container() as second, container() as third:
        for box in (first, second, third):
            starting = await box.spawn(
                ("bash", "-c", "for n in {1..40}; do sleep 20 >&- 2>&- & done")
            )
            assert (await starting.wait(), starting.output) == (0, "")


async def test_a_service_that_hits_a_limit_says_which():
    async with container(View((), "/tmp", services=(Service(command=holding(160)),))) as box:
        with pytest.raises(ServiceFailed, match=r"(?s)exited with 137.*sandbox_memory_mb"):
            await start_services(box)


async def test_a_limit_that_ended_a_server_is_named_by_the_next_command():
    async with container() as box:
        await (await box.spawn(("bash", "-c", holding(160)))).wait()
        assert keys((await box.run("false", timeout=60)).output) == {"memory_mb"}


async def test_the_agent_and_people_are_told_and_the_engine_goes_on(rig):
    rig.sandbox.limits = Limits(sandbox_memory_mb=400, sandbox_processes=150, sandbox_scratch_mb=8)
    floods = {
        "memory_mb": holding(450),
        "processes": CROWD.replace("80", "160"),
        "scratch_mb": "head -c 9M /dev/zero >/dev/shm/big",
    }
    engine = await rig.open()
    for key, command in floods.items():
        rig.host.events.clear()
        assert (await rig.play(engine, Run(command), Say("Done."))).text == "Done."

        assert keys(rig.last.tool_outputs[-1]) == {key}
        assert [keys(each.text) for each in rig.host.activities("notice")] == [{key}]


async def test_an_engine_that_hits_a_limit_says_which():
    process = await Sandbox(True, limits=SMALL).spawn(
        NOTHING, ("bash", "-c", holding(160)), piped=True
    )
    with pytest.raises(EngineCrashed, match=r"(?s)exit code 137.*sandbox_memory_mb"):
        await Channel("Codex", process, print).until(asyncio.Future())


async def test_limits_come_from_the_config_and_can_be_replaced(tmp_path):
    box = Sandbox.of(Config(data_dir=tmp_path, limits=SMALL))
    size = "df -m --output=size /tmp | tail -1"
    before = await box.run(NOTHING, size, timeout=60)
    box.limits = Limits()
    after = await box.run(NOTHING, size, timeout=60)

    assert (int(before.output), int(after.output)) == (4, 2048)


async def test_only_a_sandboxs_own_processes_are_ever_measured():
    async with container() as box:
        namespace = Path(f"/proc/{box.pid}/ns/pid").stat().st_ino
        with sandbox_processes.root_of(box.pid, namespace) as root:
            assert len(sandbox_processes.members(root)) == 1
        # Bubblewrap's first process, like a sandbox that is being set up, has the host's root.
        for outside in (os.getpid(), psutil.Process(box.pid).ppid()):
            refused = (ProcessLookupError, PermissionError)
            with pytest.raises(refused), sandbox_processes.root_of(outside, namespace):
                pass


@pytest.mark.skipif(not (shutil.which("node") and shutil.which("cc")), reason="needs Node and cc")
async def test_programs_that_reserve_far_more_than_the_limit_work(tmp_path):
    build = ["cc", "-fsanitize=address", "-x", "c", "-", "-o", tmp_path / "sanitized"]
    await asyncio.to_thread(subprocess.run, build, input=b"int main() {}", check=True)
    wasm = "node -e 'new WebAssembly.Memory({initial: 1, maximum: 65536})'"
    async with container(View((Mount(tmp_path, WORKSPACE),))) as box:
        assert await box.run(f"./sanitized && {wasm}", timeout=60) == Finished(0, "")
