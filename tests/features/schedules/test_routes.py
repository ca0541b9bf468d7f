from datetime import UTC, datetime, timedelta

import pytest

from agent_runtime.demo.model import Say
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_databases

YEARLY = {"project": "payments", "kind": "chat", "prompt": "yearly", "cron": "0 9 29 2 *"}


def test_a_firing_outlives_a_crash_runs_once_and_reports_back(site):
    site.model.on("keep watch", Say("Watching."))
    site.model.on("야간 점검", Say("이상 없습니다."))
    origin = site.member.run("keep watch", kind="chat")["conversation_id"]
    at = datetime.now(UTC) + timedelta(seconds=3)
    body = {"project": "payments", "kind": "chat", "prompt": "야간 점검", "at": at.isoformat()}
    made = site.member.ok("POST", "/v1/schedules", body | {"callback": {"conversation_id": origin}})
    site.kill()
    site.start()

    path = f"/v1/schedules/{made['id']}"
    run = {"id": eventually(lambda: site.member.ok("GET", path)["last_run_id"])}

    assert site.member.result(run)["summary"] == "이상 없습니다."
    assert site.member.ok("GET", f"/v1/runs/{run['id']}/receipt")["schedule_id"] == made["id"]
    assert [r["prompt"] for r in site.member.items("/v1/runs")].count("야간 점검") == 1
    assert site.member.ok("GET", path)["state"] == "done"
    assert site.member.post(f"{path}/resume").json()["code"] == "schedule_done"


def test_who_may_see_pause_resume_and_delete(site):
    made = site.member.ok("POST", "/v1/schedules", YEARLY | {"timezone": "Asia/Seoul"})
    path, other = f"/v1/schedules/{made['id']}", site.caller("other", "member")
    assert made["next_at"].endswith("-02-29T00:00:00Z")
    assert site.outsider.items("/v1/schedules") == []
    assert [site.outsider.get(path).status_code, site.outsider.delete(path).status_code] == [
        404
    ] * 2
    assert [other.post(f"{path}/pause").status_code, other.delete(path).status_code] == [403] * 2
    assert other.post(f"{path}/roll-call", json={"discord_roles": []}).status_code == 403

    assert site.lead.ok("POST", f"{path}/pause")["state"] == "paused"
    assert [each["id"] for each in other.items("/v1/schedules", state="paused")] == [made["id"]]
    assert site.lead.post(f"{path}/resume").status_code == 403
    assert site.member.ok("POST", f"{path}/resume") == made

    site.member.ok("DELETE", path)
    assert site.member.get(path).status_code == 404


def test_making_one_starts_nothing_hides_secrets_and_can_be_repeated(site):
    before = site.member.items("/v1/conversations")
    body = YEARLY | {"prompt": f"use {site.env['MODEL_KEY']}"}
    first, again = (
        site.member.post("/v1/schedules", json=body, headers={"Idempotency-Key": "k"})
        for _ in range(2)
    )
    assert (first.status_code, first.json()) == (201, again.json())
    assert site.env["MODEL_KEY"] not in site.member.get("/v1/schedules").text
    assert site.member.items("/v1/conversations") == before


def test_a_time_in_words_is_read_in_the_zone_or_refused_in_both_languages(site):
    once = YEARLY | {"cron": None, "timezone": "Asia/Seoul"}
    made = site.member.ok("POST", "/v1/schedules", once | {"at": "내일 오후 6시"})
    assert made["next_at"].endswith("T09:00:00Z")
    site.member.ok("DELETE", f"/v1/schedules/{made['id']}")

    refused = site.member.post("/v1/schedules", json=once | {"at": "soon"}).json()
    assert (refused["status"], refused["code"]) == (422, "bad_time")
    assert "“soon”에서 시각을 읽지 못했습니다" in refused["sentence"]["ko"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"worker": "nobody"}, "has no 'nobody'"),
        ({"kind": "code"}, "wallet-api, kms-api"),
        ({"prompt": " "}, "prompt"),
        ({"cron": None, "at": 9}, "A number alone"),
        ({"context": {}}, "a schedule takes none"),
        ({"topic": "x"}, "only a write run"),
        ({"callback": {"conversation_id": "cnv_0"}}, "no such conversation"),
        ({"timezone": "\x00"}, "timezone"),
    ],
)
def test_a_template_is_checked_when_it_is_made(site, change, cause):
    refused = site.member.post("/v1/schedules", json=YEARLY | change)
    assert (refused.status_code, cause in refused.json()["detail"]) == (422, True), refused.text
