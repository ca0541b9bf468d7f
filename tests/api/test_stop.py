"""A conversation's queue, and which of its runs a stop ends."""

import threading

from agent_runtime.demo.model import Hold, Say
from tests.support.api import park, refused
from tests.support.waiting import eventually

SITE = {"config": {"limits": {"concurrent_runs": 1}}}


def ids(runs):
    return [run["id"] for run in runs]


def test_a_stop_ends_what_has_started_or_else_the_next_in_line_or_everything(site):
    member, lead = site.member, site.lead
    site.model.on("stay busy", Hold(threading.Event()), Say("Unreached."))
    elsewhere = member.start("stay busy elsewhere", kind="chat")
    eventually(lambda: member.items("/v1/runs", state="running"))
    first = member.start("stay busy first", kind="chat")
    here = {"kind": "chat", "conversation_id": first["conversation_id"]}
    second, *rest = [each.start("stay busy", **here) for each in (lead, member, lead, member)]
    path = f"/v1/conversations/{first['conversation_id']}"

    def stop(client, body=None):
        return ids(client.ok("POST", f"{path}/stop", body)["items"])

    refused(site.outsider.get(f"{path}/queue"), 404)
    refused(site.outsider.post(f"{path}/stop"), 404)
    refused(member.post(f"{path}/stop", json={"all": True}), 422)
    assert ids(member.items(f"{path}/queue")) == ids([first, second, *rest])
    assert stop(lead) == [first["id"]]
    assert member.result(first)["summary"] == "Stopped by lead."

    assert (
        member.ok("POST", f"/v1/runs/{elsewhere['id']}/cancel")["result"]["summary"]
        == "Stopped by member."
    )
    eventually(lambda: member.items(f"{path}/queue")[0]["state"] == "running")
    assert stop(member) == [second["id"]]
    assert stop(member, {"everything": True}) == ids(rest[::-1])
    assert stop(member) == member.items(f"{path}/queue") == []
    assert member.get(f"{path}/diff").text == ""


def test_a_run_that_waits_for_people_counts_as_started(site):
    run = park(site)

    (stopped,) = site.lead.ok("POST", f"/v1/conversations/{run['conversation_id']}/stop")["items"]

    assert (stopped["id"], stopped["result"]["outcome"]) == (run["id"], "cancelled")
