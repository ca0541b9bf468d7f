"""What follows a confirmed cause: the code run, and the record of what people applied."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_runtime.demo import investigation as demo
from agent_runtime.demo.model import Answer, Say, Write
from tests.support.investigations import ROUTE, Inquiry, confirm_at_once

pytestmark = pytest.mark.scripted_engines

TASK = "Look payments up by the ledger's key."
BRIEFED = "Your next task comes from an investigation"


def confirmed(site, worker="wallet-api"):
    inquiry = Inquiry(site)
    confirm_at_once(site.model, inquiry.symptom, code_fix={"worker": worker, "task": TASK})
    inquiry.wait()
    inquiry.answer(demo.BUNDLES[2])
    return inquiry


@pytest.mark.both_databases
def test_a_code_fix_starts_once_and_lands_like_any_change(site):
    inquiry = confirmed(site)
    fix = f"{inquiry.path}/fix"
    site.model.on(BRIEFED, Write("ledger.py", "KEY = 'id'\n"), Say("Done."))
    assert site.outsider.post(fix).status_code == 404
    assert inquiry.refusal("fix", worker="nobody") == "unknown_worker"

    with ThreadPoolExecutor() as pool:
        run, same = pool.map(lambda client: client.ok("POST", fix), [site.member, site.member])

    assert run["id"] == same["id"] == inquiry.wait()["fix_run_id"]
    assert run["options"]["investigation_id"] == inquiry.created["id"]
    assert (run["prompt"], run["scope"]["writeAllowlist"]) == (TASK, ["wallet-api/**"])
    assert site.member.decide(site.member.pending(run)).status_code == 403
    told = site.model.asked(BRIEFED)[-1].prompt
    assert all(part in told for part in (TASK, demo.CONFIRMED["summary"], "match_ledger is slow"))
    assert site.origin.read("wallet-api/ledger.py", site.lead.land(run)["commit"]) == "KEY = 'id'"
    assert run["id"] in site.member.get(f"{inquiry.path}/report").text

    export = site.member.get(f"{inquiry.path}/export").content
    copy = site.member.post(f"{ROUTE}/import?project=payments", content=export).json()
    assert (copy["state"], copy["fix_run_id"]) == ("resolved", None)


def test_a_verdict_cannot_name_a_worker_that_does_not_exist(site):
    site.model.on("the project has no worker 'root'", Answer({}))
    inquiry = confirmed(site, worker="root")

    assert inquiry.wait()["verdicts"] == []
    assert site.model.asked("the project has no worker 'root'")
    assert inquiry.refusal("fix") == inquiry.refusal("applied", what="fix") == "no_confirmed_fix"


def test_people_record_the_fix_and_roll_it_back_after_reopening(site):
    inquiry = confirmed(site)
    body = {"what": "fix", "at": "2026-03-04T03:00:00+09:00", "note": "CHG-42"}

    after = site.lead.ok("POST", f"{inquiry.path}/applied", body)

    report = site.member.get(f"/v1/runs/{after['report_run_id']}/artifacts/report.md").text
    assert "| 2026-03-03 18:00 UTC | lead | fix applied | vdc-001 | CHG-42 |" in report
    assert inquiry.refusal("applied", what="fix") == "already_recorded"
    inquiry.move("reopen")
    inquiry.wait()
    assert "applied the fix at 2026-03-03T18:00:00+00:00. CHG-42" in inquiry.prompts()[-1].prompt
    assert inquiry.move("applied", what="rollback")["applied"]["action"] == "rollback_applied"
    assert "| member | 롤백 적용 |" in site.member.get(f"{inquiry.path}/report?language=ko").text
