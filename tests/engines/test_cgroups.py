"""A plain folder stands in for the cgroup tree: it shows what is written and read, not enforced."""

import os

import pytest

from agent_runtime.core.config import Limits
from agent_runtime.core.view import Mount, View
from agent_runtime.engines import cgroups
from agent_runtime.engines.container import Container
from agent_runtime.engines.proxy import Traffic
from agent_runtime.engines.sandbox import Sandbox, SandboxError

UNIT = "system.slice/simdeong-runtime.service"


@pytest.fixture
def unit(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_SELF", tmp_path)
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    (tmp_path / "cgroup").write_text(f"0::/{UNIT}\n")
    (folder := tmp_path / UNIT).mkdir(parents=True)
    (folder / "cgroup.controllers").write_text("cpu memory pids\n")
    (folder / "cgroup.procs").write_text("4242\n")
    os.setxattr(folder, "user.delegate", b"1")
    return folder


@pytest.fixture
def box(unit):
    box = Sandbox(True, limits=Limits(sandbox_memory_mb=256, sandbox_processes=100))
    box.take_over(unit)
    return box


def found(tmp_path, membership):
    (tmp_path / "cgroup").write_text(membership)
    return cgroups.delegated()


@pytest.mark.parametrize("below", ["", "/simdeong"])
def test_the_units_cgroup_is_found_by_a_first_runtime_and_by_its_successor(tmp_path, unit, below):
    assert found(tmp_path, f"0::/{UNIT}{below}\n") == unit


def test_a_cgroup_that_is_not_ours_to_manage_is_left_alone(tmp_path, unit):
    assert found(tmp_path, f"4:memory:/{UNIT}\n0::/\n") is None
    (unit / "cgroup.controllers").write_text("pids\n")
    assert found(tmp_path, f"0::/{UNIT}\n") is None
    (unit / "cgroup.controllers").write_text("memory pids\n")
    os.removexattr(unit, "user.delegate")
    assert found(tmp_path, f"0::/{UNIT}\n") is None


def test_a_cgroup_that_refuses_the_take_over_does_not_stop_the_runtime(unit):
    (unit / "cgroup.subtree_control").mkdir()
    box = Sandbox(True)
    box.take_over(unit)
    assert (box.owner.cgroups, box.owner.name.startswith("sandbox-")) == (None, True)


def test_doctor_goes_by_what_the_runtime_has_really_taken_over(tmp_path, unit):
    (unit / "cgroup.subtree_control").write_text("\n")
    assert cgroups.managed_by(tmp_path) is None
    (tmp_path / "cgroup").write_text(f"0::/{UNIT}/simdeong\n")
    assert cgroups.managed_by(tmp_path) is None
    (unit / "cgroup.subtree_control").write_text("memory pids\n")
    assert cgroups.managed_by(tmp_path) == unit


def test_taking_over_empties_the_unit_and_removes_only_its_own_leftovers(unit, box):
    for name in (f"{box.owner.name}-left", "sandbox-of-another"):
        (unit / name).mkdir()
    box.take_over(unit)

    assert (unit / "simdeong/cgroup.procs").read_text() == "4242"
    assert (unit / "cgroup.subtree_control").read_text() == "+memory +pids"
    assert [path.name for path in unit.glob("sandbox-*")] == ["sandbox-of-another"]


async def test_a_sandbox_and_its_commands_join_a_cgroup_whose_events_are_reported(unit, box):
    async with Container(box, View((), "/"), Traffic()) as container:
        (group,) = unit.glob("sandbox-*")
        written = {file.name: int(file.read_text()) for file in group.iterdir()}
        assert written == {"memory.max": 256 << 20, "pids.max": 132, "cgroup.procs": container.pid}

        command = await container.spawn(["true"])
        await command.wait()
        assert (group / "cgroup.procs").read_text() == str(command.pid)

        async def hit(memory, pids):
            (group / "memory.events").write_text(f"low 0\nhigh 0\nmax 9\n{memory}\n")
            (group / "pids.events").write_text(f"max {pids}\n")
            return [
                text.split("`")[1] for text in (await container.run(":", timeout=60)).limits_hit
            ]

        assert await hit("oom 0\noom_kill 0", 0) == []
        assert await hit("oom 1\noom_kill 1", 0) == ["limits.sandbox_memory_mb"]
        assert await hit("oom 1\noom_kill 1", 3) == ["limits.sandbox_processes"]


async def test_a_command_never_runs_without_its_cgroup(unit, box, tmp_path):
    unit.rename(unit.with_name("gone"))
    view = View((Mount(tmp_path, "/srv/ws", writable=True),))
    with pytest.raises(SandboxError, match="limits could not be set"):
        await box.run(view, "touch ran", timeout=60)
    assert not (tmp_path / "ran").exists()
