import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.scripts import edits

pytestmark = [pytest.mark.both_databases, pytest.mark.scripted_engines]


def scraped(client):
    response = client.get("/metrics").raise_for_status()
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def test_only_liveness_needs_no_token(site):
    paths = ("/healthz", "/readyz", "/metrics")
    assert [httpx.get(site.url + p, trust_env=False).status_code for p in paths] == [200, 401, 401]
    assert site.member.ok("GET", "/readyz") == {"status": "ready"}


def test_metrics_follow_a_run_in_the_callers_projects(site):
    run = site.member.run(edits(site, "measure me"))
    waiting = scraped(site.member)
    assert waiting["simdeong_runs", "awaiting_approval", "payments"] == 1
    assert waiting["simdeong_approvals_pending", "payments"] == 1

    site.lead.land(run)
    done = scraped(site.member)
    assert done["simdeong_runs", "awaiting_approval", "payments"] == 0
    assert done["simdeong_runs_finished_total", "code", "payments", "succeeded"] == 1
    assert done["simdeong_run_seconds_total", "code", "payments", "succeeded"] > 0
    assert "payments" not in site.outsider.get("/metrics").raise_for_status().text
