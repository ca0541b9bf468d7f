"""What a real run leaves in memory, and each way to look it up."""

import json
import sys

import pytest
from mcp import Client, StdioServerParameters

from agent_runtime.demo.model import Call, Say, Write
from tests.support.runtime import free_port

pytestmark = pytest.mark.both_databases

SITE = {"config": {"projects": {"payroll": {"repo": "origin.git", "members": ["outsider"]}}}}


@pytest.fixture(scope="module")
def denied(site):
    """A run about 수수료 in payments, and another in a project that its members are not in."""
    site.model.on("수수료를 올려 주세요", Write("app.py", "FEE = 3\n"), Say("반올림도 고쳤습니다."))
    run = site.member.start("수수료를 올려 주세요")
    reason = f"약관부터 바꿔야 합니다 {site.env['MODEL_KEY']}"
    site.lead.decide(site.lead.pending(run), "deny", reason=reason).raise_for_status()
    site.model.on("급여 수수료", Say("기밀입니다."))
    site.outsider.run("급여 수수료", project="payroll", kind="chat")
    return run


def kinds(caller, q, **params):
    return [hit["kind"] for hit in caller.items("/v1/search", q=q, **params)]


def test_requests_results_and_decisions_are_found_in_the_callers_projects_alone(site, denied):
    hits = site.member.items("/v1/search", q="수수료가 약관")
    assert [(hit["kind"], hit["outcome"], hit["run_id"]) for hit in hits] == [
        ("run", "denied", denied["id"]),
        ("decision", "denied", denied["id"]),
    ]
    assert site.env["MODEL_KEY"] not in json.dumps(hits)
    for hit in hits:
        assert hit["sentence"]["en"] == hit["snippet"]
        assert ("Denied by" in hit["snippet"], "Denied" in hit["sentence"]["ko"]) == (True, False)
    assert kinds(site.member, "app.py 반올림") == ["run"]

    assert (kinds(site.member, "기밀"), kinds(site.outsider, "기밀")) == ([], ["run"])
    hidden, absent = (
        site.member.get("/v1/search", params={"q": "기밀", "project": name})
        for name in ("payroll", "nothing")
    )
    assert (hidden.status_code, hidden.json()) == (404, absent.json())


def test_a_pin_is_found_until_it_is_removed_and_a_summary_for_good(site, denied):
    path = f"/v1/conversations/{denied['conversation_id']}"
    pin = site.member.ok("POST", f"{path}/pins", {"text": "Amounts are integers"})
    site.member.ok("POST", f"{path}/pins", {"text": "Nothing is rounded twice"})
    assert kinds(site.member, "integer") == ["pin"]
    site.member.ok("DELETE", f"{path}/pins/{pin['id']}")
    assert (kinds(site.member, "integer"), kinds(site.member, "twice")) == ([], ["pin"])

    site.model.on("Write a hand-off summary", Say("법무 검토를 기다리는 중"))
    site.member.result(site.member.ok("POST", f"{path}/handoff"))
    assert kinds(site.member, "법무") == ["summary"]


def test_an_agent_searches_its_own_project_even_for_someone_in_both(site, denied):
    look = Call("search_memory", {"query": "수수료"})
    site.model.on("recall it", look, lambda asked: Say(asked.tool_outputs[-1]))
    both = site.caller("both", "member", "outsider")
    told = both.run("recall it", kind="chat")["result"]["summary"]
    assert (denied["id"] in told, "기밀" in told) == (True, False)


def test_the_command_reads_the_database_or_asks_as_a_token(site, denied):
    assert "기밀입니다" in site.cli("search", "급여").stdout
    as_member = site.env | {"SIMDEONG_TOKEN": site.member.token}
    asked = site.cli("search", "수수료", "--json", env=as_member)
    assert {hit["project"] for hit in json.loads(asked.stdout)["items"]} == {"payments"}

    down = site.cli("search", "x", "--url", f"http://127.0.0.1:{free_port()}", env=as_member)
    assert (down.returncode, "does not answer" in down.stderr) == (2, True)


async def test_an_outside_agent_searches_over_mcp(site, denied):
    env = site.env | {"SIMDEONG_URL": site.url, "SIMDEONG_TOKEN": site.member.token}
    command = {"command": sys.executable, "args": ["-m", "agent_runtime", "mcp"], "env": env}
    async with Client(StdioServerParameters(**command)) as client:
        tools = (await client.list_tools()).tools
        found = await client.call_tool("search_memory", {"query": "약관"})
        whole = await client.call_tool("read_run", {"run_id": denied["id"]})
        hidden = await client.call_tool("search_memory", {"query": "기밀", "project": "payroll"})

    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        "search_memory": True,
        "read_run": True,
    }
    assert denied["id"] in found.content[0].text
    assert json.loads(whole.content[0].text)["result"]["outcome"] == "denied"
    assert (hidden.is_error, "no such project" in hidden.content[0].text) == (True, True)
