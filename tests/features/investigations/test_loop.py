"""The evidence loop, through the API."""

import io
import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest
import sqlalchemy as sa
import yaml

from agent_runtime.demo import investigation as demo
from agent_runtime.demo.model import Answer, Fail, Hang, Hold, Run
from agent_runtime.features.investigations.prompts import VERIFY
from tests.support.databases import plain_engine
from tests.support.investigations import PNG, ROUTE, Inquiry, upload
from tests.support.repos import fake_secret
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

SITE = {"project": {"repo": "nowhere.git"}, "config": {"secret_patterns": [r"\d{6}-[1-4]\d{6}"]}}
REPAIR = "That answer cannot be used"
SCHEMAS = Path(__file__).parents[3] / "docs" / "schemas"


@pytest.mark.both_databases
def test_two_rounds_find_the_cause_without_a_repository(site):
    inquiry = Inquiry(site)
    assert inquiry.created["state"] == "hypothesizing"
    assert inquiry.wait()["state"] == "awaiting_evidence"

    second = inquiry.answer(demo.BUNDLES[1])
    assert (second["state"], second["round"]) == ("awaiting_evidence", 2)
    assert [h["status"] for h in second["hypotheses"]] == ["refuted", "refuted", "open", "open"]

    end = inquiry.answer(demo.BUNDLES[2])
    assert end["state"] == "resolved"
    assert [entry["state"] for entry in end["audit"]] == [
        "intake",
        *["hypothesizing", "awaiting_evidence", "verifying"] * 2,
        "resolved",
    ]
    assert site.member.result({"id": end["run_id"]})["outcome"] == "succeeded"
    assert end["report_run_id"] == end["run_id"]
    report = site.member.get(f"/v1/runs/{end['run_id']}/artifacts/report.md")
    assert "## Rollback plan\n\n1.  Cancel the REINDEX." in report.text
    assert "## Prevention\n\n1.  Alert on any invalid index" in report.text
    assert inquiry.refusal("fix") == "no_code_fix"

    export = zipfile.ZipFile(io.BytesIO(site.member.get(f"{inquiry.path}/export").content))
    for start, schema, count in [
        ("state.yaml", "session-state", 1),
        ("bundles/evb-", "evidence-bundle", 3),
        ("hypotheses/h-", "hypothesis", 4),
        ("requests/flr-", "follow-up-request", 2),
        ("verdicts/vdc-", "verdict", 2),
    ]:
        names = [name for name in export.namelist() if name.startswith(start)]
        assert len(names) == count
        for name in names:
            published = json.loads((SCHEMAS / f"{schema}.json").read_text())
            jsonschema.validate(yaml.safe_load(export.read(name)), published)


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_an_export_goes_on_elsewhere_with_another_engine_and_survives_a_crash(site, install):
    inquiry = Inquiry(site)
    inquiry.wait()
    before = inquiry.answer(demo.BUNDLES[1])
    reply = {"conversation_id": before["conversation_id"]}
    site.member.ok("POST", "/v1/runs", reply | {"attachments": [upload(site.member, "a.png", PNG)]})
    export = site.member.get(f"{inquiry.path}/export").content

    inquiry.site = other = install(project={"lead": {"engine": "claude"}})
    into = f"{ROUTE}/import?project=payments"
    refused = other.member.post(into, content=export[:-40])
    assert (refused.status_code, refused.json()["code"]) == (422, "damaged_archive")
    assert other.member.items(ROUTE) == list((other.data / "runtime" / "blobs").iterdir()) == []

    after = other.member.post(into, content=export).json()
    same = ("id", "state", "symptom", "hypotheses", "requests", "verdicts", "bundles")
    assert [after[name] for name in same] == [before[name] for name in same]
    assert after["audit"][:-1] == before["audit"]

    other.model.on(inquiry.symptom, Hang())
    inquiry.move("evidence", evidence=demo.BUNDLES[2])
    (asked,) = eventually(inquiry.prompts)
    assert "Tue,41209" in asked.prompt
    assert "image/png" in asked.text
    other.kill()
    other.start()
    assert "stopped" in (crashed := inquiry.wait())["failure"]
    assert crashed["state"] == "verifying"

    demo.script(other.model, inquiry.symptom)
    inquiry.move("retry")
    assert inquiry.wait()["state"] == "resolved"
    assert other.member.get(f"{inquiry.path}/evidence/ev-004").content == PNG


def test_a_bad_answer_gets_one_repair_and_then_changes_nothing(site):
    restart = {**demo.FIRST_ROUND["checks"][1], "command": "systemctl restart postgresql"}
    bad = Answer({**demo.FIRST_ROUND, "checks": [restart]})
    site.model.on(REPAIR, bad)
    repairs = len(site.model.asked(REPAIR))
    inquiry = Inquiry(site, bad)

    failed = inquiry.wait()
    assert (failed["state"], failed["hypotheses"]) == ("hypothesizing", [])
    assert "not read-only" in failed["failure"]
    assert len(site.model.asked(REPAIR)) == repairs + 1

    site.model.on(REPAIR, Answer(demo.FIRST_ROUND))
    inquiry.move("retry")
    assert inquiry.wait()["state"] == "awaiting_evidence"
    assert inquiry.refusal("retry") == "investigation_moved_on"


def test_submit_takes_a_failed_turn_again_with_or_without_new_evidence(site):
    inquiry = Inquiry(site, Fail(400))
    first = inquiry.wait()

    second = inquiry.answer([])
    assert [entry["action"] for entry in second["audit"][-3:]] == [
        "turn_failed",
        "retried",
        "turn_failed",
    ]
    assert (second["bundles"], second["run_id"] == first["run_id"]) == (first["bundles"], False)

    demo.script(site.model, inquiry.symptom)
    third = inquiry.answer([{"name": "more", "text": "It began at 02:14."}])
    assert (third["state"], third["failure"]) == ("awaiting_evidence", None)
    assert "It began at 02:14." in inquiry.prompts()[-1].prompt


def test_an_undecided_verdict_asks_for_more(site):
    inquiry = Inquiry(site)
    inquiry.wait()
    assert inquiry.refusal("evidence") == "nothing_to_submit"
    assert inquiry.refusal("checks", marks={"chk-009": "done"}) == "unknown_check"
    inquiry.move("checks", marks={"chk-001": "impossible"}, note="No access to pg_locks.")
    undecided = {
        **demo.REFUTED,
        "outcome": "undecided",
        "evidence": ["EV1"],
        "assessments": [each | {"status": "open"} for each in demo.REFUTED["assessments"]],
        "checks": demo.FIRST_ROUND["checks"][1:],
    }
    site.model.on(inquiry.symptom, Answer(undecided))

    after = inquiry.answer([])

    assert (after["state"], after["round"]) == ("awaiting_evidence", 1)
    assert [check["id"] for check in after["requests"][1]["checks"]] == ["chk-003"]
    assert "chk-001 as impossible. No access to pg_locks." in inquiry.prompts()[-1].prompt


@pytest.mark.both_databases
def test_people_who_submit_at_once_are_all_heard_before_the_verdict(site):
    inquiry, go_on = Inquiry(site), threading.Event()
    inquiry.wait()
    site.model.on(inquiry.symptom, Hold(go_on), Answer(demo.REFUTED))
    inquiry.move("evidence", evidence=demo.BUNDLES[1])
    eventually(lambda: VERIFY in inquiry.prompts()[-1].prompt)
    demo.script(site.model, inquiry.symptom)

    def submit(client):
        evidence = [{"name": "late", "text": f"late word {id(client)}"}]
        client.ok("POST", f"{inquiry.path}/evidence", {"evidence": evidence})
        return evidence[0]["text"]

    with ThreadPoolExecutor() as pool:
        words = list(pool.map(submit, [site.lead, site.admin]))
    go_on.set()
    after = inquiry.wait()

    assert {bundle["by"]["name"] for bundle in after["bundles"][2:]} == {"lead", "admin"}
    assert len(after["verdicts"]) == 1
    weighed = [asked.prompt for asked in inquiry.prompts() if VERIFY in asked.prompt][-1]
    assert all(word in weighed for word in words)


@pytest.mark.real_engines
def test_no_secret_reaches_the_model_or_stays_on_disk_and_the_agent_has_no_hands(site):
    token, person = "ghp_" + "Zq3k" * 9, "900101-" + "1234567"
    log = upload(site.member, "가입자.csv", f"이름;번호\r\n홍길동;{person}\r\n".encode("cp949"))
    pasted = [{"name": f"{person}.txt", "text": f"token {token[:9]}\x1b[0m{token[9:]}"}]
    steps = Run("echo $((6 * 7))-ran"), Answer(demo.FIRST_ROUND)
    inquiry = Inquiry(site, *steps, evidence=pasted, attachments=[log])

    assert inquiry.wait()["state"] == "awaiting_evidence"

    asked = inquiry.prompts()[-1]
    assert "홍길동;[masked]" in asked.prompt
    assert "token [masked]" in asked.prompt
    (refusal,) = asked.tool_outputs
    assert "42-ran" not in refusal
    stored = site.stored().values()
    for secret in (token[9:], person):
        assert secret not in asked.text
        assert not any(secret.encode() in content for content in stored)


@pytest.mark.both_databases
def test_escalating_stops_the_turn_and_reopening_takes_it_again(site):
    inquiry = Inquiry(site, Hang())
    shelf = site.data / "runtime/write-agents" / inquiry.created["id"]
    eventually(inquiry.prompts)

    def artifact(closed):
        return site.member.get(f"/v1/runs/{closed['report_run_id']}/artifacts/report.md").text

    escalated = inquiry.move("escalate", reason="Needs the vendor.")

    assert site.member.result({"id": escalated["run_id"]})["outcome"] == "cancelled"
    assert "Needs the vendor." in site.member.get(f"{inquiry.path}/report").text
    assert "Needs the vendor." in (shelved := shelf / "report.md").read_text()
    assert artifact(escalated) == shelved.read_text()
    assert site.lead.ok("POST", f"{inquiry.path}/take-over")["owner"]["name"] == "lead"
    demo.script(site.model, inquiry.symptom)
    assert inquiry.move("reopen")["state"] == "hypothesizing"
    assert inquiry.wait()["state"] == "awaiting_evidence"
    assert "## Abandoned by member" in artifact(inquiry.move("abandon")) == shelved.read_text()
    assert "## Escalated by member" in artifact(escalated)
    reopened = inquiry.move("reopen")
    assert (reopened["state"], reopened["report_run_id"]) == ("awaiting_evidence", None)


def test_a_run_that_could_not_save_the_report_is_not_named_as_having_it(site):
    inquiry = Inquiry(site)
    (shelves := site.data / "runtime/write-agents").mkdir(exist_ok=True)
    (shelves / inquiry.created["id"]).write_text("in the way of the folder")
    inquiry.wait()
    inquiry.answer(demo.BUNDLES[1])

    end = inquiry.answer(demo.BUNDLES[2])

    assert site.member.result({"id": end["run_id"]})["artifacts"] == []
    assert [inquiry.wait()[key] for key in ("state", "report_run_id")] == ["resolved", None]
    assert "## Rollback plan" in site.member.get(f"{inquiry.path}/report").text


@pytest.mark.both_databases
def test_replies_wait_in_the_draft_and_start_no_agent(site):
    inquiry = Inquiry(site, evidence=[])
    reply = {"conversation_id": inquiry.created["conversation_id"], "prompt": "It began at 02:14."}
    for key in ("first", "first", "second"):
        sent = site.member.post("/v1/runs", json=reply, headers={"Idempotency-Key": key})
        assert sent.status_code == 202

    first, second = inquiry.wait()["draft"]
    site.member.ok("DELETE", f"{inquiry.path}/draft/{first['batch']}")

    assert (inquiry.wait()["state"], inquiry.wait()["draft"]) == ("intake", [second])
    assert site.member.items("/v1/runs", conversation_id=reply["conversation_id"]) == []


@pytest.mark.both_databases
def test_evidence_says_what_it_is_and_people_correct_that(site):
    stated = {"kind": "log", "source": "db-1", "captured_at": "2026-03-03T18:30:00+09:00"}
    shot = {"id": upload(site.member, "a.png", PNG), "source": "https://me:s3cr3tpassw0rd@grafana/"}
    pasted = [{"text": "Captured on 2020-01-01 from the log of db-9"}, {"text": "x", **stated}]
    inquiry = Inquiry(site, evidence=pasted, attachments=[shot])

    def facts(items):
        return [[each[name] for name in ("name", *stated)] for each in items]

    before = inquiry.wait()
    assert facts(before["evidence"]) == [
        ["Captured on 2020-01-01 from the…", "note", None, None],
        ["x", "log", "db-1", "2026-03-03T09:30:00Z"],
        ["a.png", "screenshot", "https://me:[masked]@grafana/", None],
    ]
    assert (
        "kind='log' source='db-1' captured_at='2026-03-03T09:30:00Z'" in inquiry.prompts()[0].prompt
    )

    item = f"{inquiry.path}/evidence/ev-002"
    for bad in ("2026-03-03 18:30", "9999-12-31T23:59:00-09:00", "2999-01-01T00:00Z", 5):
        assert site.member.patch(item, json={"captured_at": bad}).status_code == 422
    assert site.outsider.patch(item, json={"source": "db-2"}).status_code == 404
    after = site.lead.ok("PATCH", item, {"source": "db-2", "captured_at": None})
    assert facts(after["evidence"])[1] == ["x", "log", "db-2", None]
    assert after["bundles"] == before["bundles"]
    assert (after["audit"][-1]["action"], after["audit"][-1]["by"]["name"]) == ("corrected", "lead")
    inquiry.answer(demo.BUNDLES[1])
    assert "source='db-2'>" in inquiry.prompts()[-1].prompt


@pytest.mark.both_databases
def test_evidence_for_a_closed_one_is_kept_and_reopening_takes_it_in(site):
    inquiry = Inquiry(site, evidence=[])
    inquiry.move("abandon")
    late = {"evidence": [{"text": "It is back since 04:00."}]}
    for _ in range(2):
        refused = site.member.post(f"{inquiry.path}/evidence", json=late).json()
    reply = {"conversation_id": inquiry.created["conversation_id"], "prompt": "Same here"}
    for _ in range(2):
        assert site.lead.post("/v1/runs", json=reply).status_code == 202
    last = inquiry.wait()["draft"][-1]
    site.lead.ok("PATCH", f"{inquiry.path}/evidence/{last['id']}", {"source": "Busan"})
    assert (refused["code"], inquiry.prompts()) == ("investigation_closed", [])

    site.member.ok("POST", refused["reopen"])

    after = inquiry.wait()
    assert (after["state"], after["draft"]) == ("awaiting_evidence", [])
    assert [(each["name"], each["source"]) for each in after["evidence"]] == [
        ("It is back since 04:00.", None),
        ("Same here", None),
        ("Same here (2)", "Busan"),
    ]
    assert len(inquiry.prompts()) == 1


@pytest.mark.both_databases
def test_a_repeat_gives_the_same_one_and_outsiders_see_none(site):
    body, key = {"project": "payments", "symptom": "Twice"}, {"Idempotency-Key": "twice"}
    (made,) = {site.member.post(ROUTE, json=body, headers=key).json()["id"] for _ in range(2)}

    assert [each["id"] for each in site.member.items(ROUTE, limit=1)] == [made]
    assert site.outsider.items(ROUTE) == []
    assert site.outsider.get(f"{ROUTE}/{made}/export").status_code == 404
    assert site.outsider.post(f"{ROUTE}/{made}/abandon").status_code == 404
    assert site.outsider.post(ROUTE, json=body).status_code == 403


@pytest.mark.parametrize(
    "fields",
    [
        {"symptom": " "},
        {"symptom": "\ud800"},
        {"project": None},
        {"attachments": ["att_none"]},
        {"evidence": [{"name": "core", "text": "\x02\x03" * 99}]},
        {"evidence": [{"name": "half", "text": "\ud800"}]},
    ],
)
def test_a_bad_intake_is_refused(site, fields):
    body = json.dumps({"project": "payments", "symptom": "Bad"} | fields)
    answer = site.member.post(ROUTE, content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == 422


@pytest.mark.parametrize("change", ["DELETE FROM {}", "UPDATE {} SET documents = '[]'"])
@pytest.mark.both_databases
def test_the_database_refuses_to_rewrite_the_trail(site, change):
    Inquiry(site, evidence=[])
    refused = pytest.raises(sa.exc.DBAPIError, match="append-only")
    with refused, plain_engine(site.database_url).begin() as conn:
        conn.exec_driver_sql(change.format("investigation_entries"))


def test_a_reason_is_scanned_for_secrets_as_evidence_is(site):
    secret = fake_secret("dapi", 32, "0123456789abcdef")
    opened = site.member.ok(
        "POST", "/v1/investigations", {"project": "payments", "symptom": "Slow"}
    )
    path = f"/v1/investigations/{opened['id']}"
    site.member.ok("POST", f"{path}/abandon", {"reason": f"It was the token {secret}"})

    report = site.member.get(f"{path}/report").text
    assert ("It was the token" in report, secret in report) == (True, False)


def test_the_attached_report_masks_what_was_stored_before_it_counted_as_a_secret(install):
    site = install()
    inquiry = Inquiry(site, symptom="Member 900101-1234567 cannot pay", evidence=[])
    site.stop()
    site.configure(SITE["config"])
    site.start()

    closed = inquiry.move("abandon")

    report = site.member.get(f"/v1/runs/{closed['report_run_id']}/artifacts/report.md").text
    assert "cannot pay" in report
    assert "1234567" not in report
