"""The event stream."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from agent_runtime.core import events as log
from tests.support.api import ask, listening, park, refused, send_head, through
from tests.support.databases import plain_engine

pytestmark = pytest.mark.both_databases


def approvals_in(events):
    return [event["data"]["approval_id"] for event in events]


def position(client):
    with client.stream("GET", "/v1/events") as response:
        return response.headers["Last-Event-ID"]


def test_a_stream_starts_now_and_can_be_narrowed_to_a_run(site):
    run, other = park(site), park(site)
    with listening(site.member, run_id=run["id"]) as events:
        for each in (other, run):
            site.member.ok("POST", f"/v1/runs/{each['id']}/cancel")
        closed, finished = islice(events, 2)

    assert (closed["type"], finished["type"]) == ("question.closed", "run.finished")
    assert (finished["run_id"], finished["data"]["outcome"]) == (run["id"], "cancelled")


def test_a_reader_that_keeps_reconnecting_among_writers_misses_and_repeats_nothing(site):
    seen, cursor = [], position(site.member)
    with ThreadPoolExecutor(6) as pool:
        made = pool.map(lambda _: ask(site.member)["id"], range(40))
        while len(seen) < 40:
            with listening(site.member, after=cursor) as events:
                seen += islice(events, 4)
            cursor = seen[-1]["id"]

    assert sorted(approvals_in(seen)) == sorted(made)
    assert [int(each["id"]) for each in seen] == sorted(int(each["id"]) for each in seen)
    assert "Traceback" not in site.log.read_text()


def test_an_id_from_beyond_the_log_hides_nothing(site):
    with listening(site.member, after=10**17) as events:
        approval = ask(site.member)

        assert approvals_in(through(events, approval)) == [approval["id"]]
    refused(site.member.get("/v1/events", headers={"Last-Event-ID": "yesterday"}), 422)


def test_a_revoked_tokens_stream_ends_with_no_further_event(site):
    with listening(site.caller("leaving", "member")) as events:
        site.admin.ok("DELETE", "/v1/tokens/leaving")
        ask(site.member)

        assert list(events) == []


class Filler(log.DomainEvent):
    type = "test.filler"

    def entry(self):
        return log.LogEntry("payments", data={"text": "x" * 20_000})


def test_a_reader_that_stops_reading_harms_nobody_and_loses_nothing(site):
    start = position(site.member)
    # More than the sockets between them can hold, so the runtime's send has to wait.
    with plain_engine(site.database_url).begin() as conn:
        for _ in range(450):
            log.append(conn, Filler())
    head = {"Authorization": f"Bearer {site.member.token}", "Last-Event-ID": start}
    with send_head(site, "GET /v1/events", head) as stalled, stalled.makefile("rb") as lines:
        assert lines.readline().startswith(b"HTTP/1.1 200")
        with listening(site.lead) as events:
            approval = ask(site.member)
            assert len(through(events, approval)) == 1
        types = list(islice((line for line in lines if line.startswith(b"event: ")), 451))

    assert types == [b"event: test.filler\n"] * 450 + [b"event: approval.requested\n"]


def test_a_stream_ends_at_a_stop_and_resumes_after_the_restart(site):
    with listening(site.member) as events:
        cursor = through(events, ask(site.member))[-1]["id"]
        missed = ask(site.member)
        site.stop()
        assert approvals_in(events) in ([], [missed["id"]])
    site.start()
    later = ask(site.member)

    with listening(site.member, after=cursor) as events:
        assert approvals_in(through(events, later)) == [missed["id"], later["id"]]
