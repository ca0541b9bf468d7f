"""When a callback resumes its conversation, with runs that the test ends by hand."""

import pytest

from agent_runtime.callbacks import receipts
from agent_runtime.core.errors import Invalid
from agent_runtime.runs import store as runs
from agent_runtime.workflows import actions
from tests.support.idle_runtime import ADA, idle_runtime


@pytest.fixture
async def runtime(tmp_path, database_url):
    async with idle_runtime(tmp_path, database_url) as idle:
        yield idle


def back_to(home):
    return {"callback": {"conversation_id": home.conversation_id, "resume_required": True}}


async def line_of(runtime, home):
    return await runtime.db.read(runs.unfinished, home.conversation_id)


async def test_a_result_is_not_stranded_when_the_run_that_would_carry_it_is_stopped(runtime):
    carrier = await runtime.ask("queued here")
    errand = await runtime.answered("errand", **back_to(carrier))
    assert [run.id for run in await line_of(runtime, carrier)] == [carrier.id]

    await runtime.finish(carrier.id, outcome="cancelled")
    (resume,) = await line_of(runtime, carrier)
    assert resume.parent_id == errand.id

    await runtime.finish(resume.id, outcome="failed")
    assert await line_of(runtime, carrier) == [], "a failing resume is not repeated for ever"


async def test_a_resumed_run_reports_to_the_same_place(runtime):
    home = await runtime.answered("home")
    failed = await runtime.finish((await runtime.ask("errand", **back_to(home))).id, "", "failed")

    resumed = await runtime.db.transact(actions.resume, runtime, ADA, failed)

    receipt = await runtime.db.read(receipts.of_run, resumed.id)
    assert (receipt.conversation_id, receipt.resume_required) == (home.conversation_id, True)


async def test_a_run_can_end_though_its_callbacks_worker_has_left_the_config(runtime):
    home = await runtime.answered("home", kind="code", worker="kms-api")
    errand = await runtime.ask("errand", **back_to(home))
    del runtime.config.projects["payments"].workers["kms-api"]

    assert (await runtime.finish(errand.id)).state == "finished"
    assert await line_of(runtime, home) == []


async def test_a_conversation_without_a_session_takes_no_callback(runtime):
    home = await runtime.answered("which way", kind="consult")

    with pytest.raises(Invalid, match="no session"):
        await runtime.ask("errand", **back_to(home))
