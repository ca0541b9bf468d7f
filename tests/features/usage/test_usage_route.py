"""Usage and budgets through the API, with real runs."""

import pytest

from agent_runtime.demo.model import Say, Tokens, Write
from tests.support.runtime import MEMBER_ROLE
from tests.support.scripts import describes

pytestmark = pytest.mark.both_databases

SITE = {
    "config": {"prices": {"gpt-5.5": {"input": 2, "output": 10}}},
    "project": {"budget": {"person_daily_tokens": 50_000, "daily_usd": 100}},
}


def test_a_parked_run_counts_at_once_and_its_spent_budget_stops_only_new_runs(site):
    steps = Write("app.py", "FEE = 2\n"), describes("Raise the fee"), Say("Done.")
    site.model.on("costly", Tokens(30_000, 500), *steps)
    mina = site.person("41", MEMBER_ROLE)
    run = mina.run("costly")
    parked = mina.ok("GET", "/v1/usage", project="payments", days=2)

    refused = mina.post("/v1/runs", json={"project": "payments", "kind": "chat", "prompt": "more"})
    assert (refused.status_code, refused.json()["code"]) == (429, "budget_spent")
    assert "91,500 of 50,000 tokens" in refused.json()["detail"]

    result = site.lead.land(run)
    assert result["outcome"] == "succeeded"
    assert mina.ok("GET", "/v1/usage", project="payments", days=2) == parked
    (item,) = parked["items"]
    assert (item["person"]["id"], item["runs"]) == ("discord:41", 1)
    assert (item["input_tokens"], item["output_tokens"]) == (90_000, 1500)
    assert item["cost_usd"] == pytest.approx(0.195)
    (context,) = item["contexts"]
    assert context["conversation_id"] == run["conversation_id"]
    assert item["context_fill"] == pytest.approx(30_500 / context["context_window"], rel=0.05)
    assert [(each["unit"], each["exhausted"]) for each in parked["budgets"]] == [
        ("usd", False),
        ("tokens", True),
    ]

    assert site.member.run("someone else", kind="chat")["result"]["outcome"] == "succeeded"
    assert site.outsider.ok("GET", "/v1/usage") == {"items": [], "next_cursor": None, "budgets": []}
    assert site.member.get("/v1/usage?days=0").status_code == 422
