from agent_runtime.core.pages import Window
from agent_runtime.features.search.query import as_text, search
from agent_runtime.runs import lifecycle
from agent_runtime.runs.approval_details import HostDetails
from agent_runtime.web import timeline
from tests.support.idle_runtime import LEE, idle_runtime

ASKED = HostDetails(
    hosts=("a.example", "b.example"), reason="To add a library.", worker="wallet-api"
)


async def test_a_request_for_hosts_is_on_record_by_their_names(tmp_path):
    async with idle_runtime(tmp_path) as runtime:
        db, config = runtime.db, runtime.config
        run = await runtime.ask("add it", kind="code", worker="wallet-api")
        approval = await db.transact(lifecycle.await_approval, config, run, ASKED)
        await db.transact(lifecycle.decide, config, LEE, approval.id, "approve", None)

        moments = await db.read(timeline.of_run, run.id)
        wanted = ["payments"], "b.example", Window(None, 8), 200
        remembered = await db.read(search, runtime.secrets.mask, *wanted)

    (asked,) = (each for each in moments if each.action == "approval.requested")
    assert (asked.subject, asked.reason) == ("a.example, b.example", "To add a library.")
    assert "a.example, b.example (host)" in as_text(remembered)
