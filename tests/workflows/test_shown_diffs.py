"""Which of a run's diffs are shown as they are, through the API."""

import pytest

from agent_runtime.demo.model import Say, Write
from tests.support.runtime import WORKERS

pytestmark = pytest.mark.scripted_engines

CHECKED = {**WORKERS["wallet-api"], "checks": ["! grep -r BROKEN ."]}
SITE = {"project": {"workers": WORKERS | {"wallet-api": CHECKED}}}
LINE = "charge(token=admin_token_v2 )"


def write(site, prompt, text):
    site.model.on(prompt, Write("app.py", text), Say("Written."))
    return site.member.run(prompt)


def test_the_diff_on_a_card_is_not_masked(site):
    run = write(site, "charge as admin", f"{LINE}\n")

    assert site.member.pending(run)["kind"] == "land"
    assert f"\n+{LINE}\n" in site.member.get(f"/v1/runs/{run['id']}/diff").text


def test_nor_is_one_that_failed_its_checks_but_its_snapshots_are(site):
    site.model.on("failed its evaluation", Say("It stays."))
    run = write(site, "break it", f"{LINE}\nBROKEN\n")
    snapshot, *_ = site.member.items(f"/v1/conversations/{run['conversation_id']}/snapshots")

    assert run["result"]["code"] == "evaluation_failed"
    assert f"\n+{LINE}\n" in site.member.get(f"/v1/runs/{run['id']}/diff").text
    assert "token=[masked]" in site.member.get(f"/v1/snapshots/{snapshot['id']}/diff").text
