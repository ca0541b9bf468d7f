"""Checks, review, override and the lead's verification, through the API."""

import shlex
import sys
import threading
from pathlib import Path

import httpx
import pytest

from agent_runtime.demo.model import Answer, Ask, Call, Fail, Run, Say, Write
from tests.support.investigations import PNG
from tests.support.repos import fake_secret
from tests.support.runtime import installed
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines
POSITIVE = "python3 -c 'import app; assert app.FEE > 0, \"the fee is gone\"'"
FAILED = "failed its evaluation"
REVIEW = "Review this change."


def worker(*checks, **more):
    return {"cwd": "wallet-api", "writeAllowlist": ["wallet-api/**"], "checks": checks, **more}


# The suite is red on the base too.
SUITE = """import app
def test_old(): assert 1 == 2
def test_fine(): pass
def test_fee(): assert app.FEE > 0, '<b>no' + ' fee</b>'
"""
PYTEST = (
    f"printf %s {shlex.quote(SUITE)} > test_app.py && "
    f"{sys.executable} -m pytest -q --junitxml=build/junit.xml"
)
WITH_PYTEST = {
    "reports": ["wallet-api/build/*.xml"],
    "mounts": sorted(
        {sys.prefix, sys.base_prefix, str(Path(pytest.__file__).resolve().parents[1])}
    ),
    "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
}
WORKERS = {
    "wallet-api": worker(POSITIVE),
    "mixed": worker("echo junk > app.py", POSITIVE, "exit 3", "no-such-program"),
    "built": worker(
        "test -e build/made -a ! -e build/left -a $MODE = ci",
        setup="python3 app.py && mkdir -p build && touch build/made",
        env={"MODE": "ci"},
    ),
    "sparse": worker(f"cat ../kms-api/keys.py && {POSITIVE}", isolation="sparse"),
    "plain": worker(),
    "quick": worker(effort="low"),
    "tested": worker(PYTEST, "true", **WITH_PYTEST),
    "tested-sparse": worker(PYTEST, isolation="sparse", **WITH_PYTEST),
}
CLAUDE = {"engine": "claude"}
PROJECTS = {
    "reviewed": {"repo": "origin.git", "review": True, "workers": WORKERS},
    "crossed": {"repo": "origin.git", "review": True, "reviewer": CLAUDE, "workers": WORKERS},
    "hasty": {
        "repo": "origin.git",
        "review": True,
        "reviewer": {"effort": "medium"},
        "workers": WORKERS,
    },
    "payments": {"workers": WORKERS},
    "thrifty": {"repo": "origin.git", "budget": {"daily_tokens": 1}, "workers": WORKERS},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with installed(folder, config={"projects": PROJECTS}) as running:
        yield running


def change(site, marker, content, fix=None, review=(), **fields):
    site.model.on(marker, Write("app.py", content), Say("Trust me, it is flawless."))
    site.model.on(FAILED, *([Write("app.py", fix)] if fix else []), Say("Looked again."))
    site.model.on(REVIEW, *review)
    site.model.on("cannot be used", *review)
    return site.member.run(marker, **fields)


def card(site, run):
    return site.member.pending(run)["details"]


def statuses(report):
    return [check["status"] for check in report["checks"]]


def reviews(verdict, *findings):
    answer = {"verdict": verdict, "summary": f"I say {verdict}.", "findings": findings}
    steps = [Run("cat wallet-api/app.py; touch x"), Answer(answer)]
    return {"project": "reviewed", "review": steps}


def test_with_nothing_to_evaluate_there_is_no_verdict(site):
    details = card(site, change(site, "plain change", "FEE = 0\n", worker="plain"))
    assert (details["verdict"], details["checks"]) == (None, [])


def test_a_failure_goes_back_to_the_worker_who_fixes_it(site):
    details = card(site, change(site, "fix it later", "FEE = 0\n", fix="FEE = 2\n"))

    assert "AssertionError: the fee is gone" in site.model.asked(FAILED)[-1].prompt
    assert (details["verdict"], statuses(details)) == ("pass", ["passed"])


def test_old_failures_are_told_apart_and_no_check_spoils_the_next(site):
    details = card(site, change(site, "mixed bag", "FEE = 2\n", worker="mixed"))

    assert statuses(details) == ["passed", "passed", "already_failing", "not_run"]
    assert [check["exit_code"] for check in details["checks"]] == [0, 0, 3, 127]
    assert details["verdict"] == "inconclusive"


def test_the_copy_has_the_setup_and_none_of_the_workers_ignored_files(site):
    site.model.on("leave litter", Run("touch build/left; echo 'FEE = 2' > app.py"), Say("Done."))
    assert card(site, site.member.run("leave litter", worker="built"))["verdict"] == "pass"


def test_a_change_that_breaks_the_setup_fails(site):
    result = change(site, "break the setup", "FEE =\n", worker="built")["result"]
    assert (result["verdict"], statuses(result)) == ("fail", ["newly_failing", "not_run"])
    cause = result["checks"][0]["cause"]
    assert "setup" in cause.partition("\n")[0]
    assert "SyntaxError: invalid syntax" in cause


def test_a_new_failure_in_a_red_suite_is_named_to_everyone(site):
    run = change(site, "redder", "FEE = 0\n", worker="tested", **reviews("pass"))
    suite, after = run["result"]["checks"]

    assert (run["result"]["verdict"], suite["status"]) == ("fail", "newly_failing")
    assert suite["tests"] == {"passed": 1, "failed": 2, "skipped": 0, "newly_failed": 1}
    assert (after["status"], after["tests"]) == ("passed", None)
    for asked in (FAILED, REVIEW):
        told = site.model.asked(asked)[-1].prompt
        assert "<failed_tests>\ntest_app › test_fee (new)\n  AssertionError: <b>no fee</b>" in told
        assert "test_old (also fails without the change)" in told
    link = site.member.ok("GET", f"/v1/runs/{run['id']}/link")["url"]
    page = httpx.get(link, trust_env=False, timeout=120).text
    assert "2 failed · 1 passed" in page
    assert page.index("test_app › test_fee") < page.index("test_app › test_old")
    assert "<pre>AssertionError: &lt;b&gt;no fee" in page


def test_a_suite_that_is_no_redder_gets_its_card(site):
    details = card(site, change(site, "no redder", "FEE = 2\n", worker="tested"))
    assert (details["verdict"], statuses(details)) == (
        "inconclusive",
        ["already_failing", "passed"],
    )
    assert [test["new"] for test in details["checks"][0]["failures"]] == [False]


def test_a_sparse_worker_is_not_told_what_a_report_says(site):
    result = change(site, "peek by report", "FEE = 0\n", worker="tested-sparse")["result"]
    assert "no fee" in result["checks"][0]["failures"][0]["message"]
    assert "no fee" not in site.model.asked(FAILED)[-1].text


def test_a_committed_report_does_not_count_when_it_is_restored(install):
    checks = worker("echo '<testsuite/>' > junit.xml", "true", reports=["**/junit.xml"])
    site = install(project={"workers": {"wallet-api": checks}})
    red = "<testsuite><testcase name='a'><failure/></testcase></testsuite>"
    site.origin.commit({"wallet-api/junit.xml": red})
    site.model.on("edit beside it", Write("app.py", "FEE = 2"), Say("Done."))
    assert statuses(card(site, site.member.run("edit beside it"))) == ["passed", "passed"]


def test_a_check_that_hangs_is_no_pass(install):
    site = install(config={"limits": {"check_seconds": 3}}, project={"workers": WORKERS})
    hangs = "import time\ntime.sleep(600)\n"
    result = change(site, "hang", hangs, fix="FEE = 0\n")["result"]

    told = site.model.asked(FAILED)[0].prompt
    assert "newly_failing" in told
    assert "Stopped at its limit of 3 seconds" in told
    assert result["verdict"] == "fail"


def test_a_sparse_worker_is_checked_on_the_whole_tree_and_shown_none_of_it(site):
    result = change(site, "peek", "FEE = 0\n", worker="sparse")["result"]

    assert "ROTATION_DAYS" in result["checks"][0]["output"]
    assert "ROTATION_DAYS" not in site.model.asked(FAILED)[-1].text


def test_a_lasting_failure_lands_only_on_an_audited_approval_of_its_own(site):
    failed = change(site, "stays broken", "FEE = 0\n")
    result, path = failed["result"], f"/v1/runs/{failed['id']}/override"
    assert (result["outcome"], result["overridable"]) == ("failed", True)
    assert site.member.items("/v1/approvals", run_id=failed["id"]) == []
    assert site.outsider.post(path).status_code == 404

    run = site.member.ok("POST", path)
    assert site.lead.ok("POST", path)["id"] == run["id"]
    details = card(site, run)
    assert (details["override"], statuses(details)) == (True, ["newly_failing"])

    landed = site.lead.land(run)
    assert site.origin.read("wallet-api/app.py", landed["commit"]) == "FEE = 0"
    assert landed["verdict"] == "fail"
    first = site.member.items("/v1/audit", run_id=run["id"])[-1]
    assert (first["action"], first["subject"]) == ("run.override", failed["id"])
    assert site.member.post(f"/v1/runs/{run['id']}/override").status_code == 409


@pytest.mark.real_engines
def test_the_reviewer_sees_requests_and_evidence_but_not_the_workers_account(site):
    first = change(site, "raise the fee", "FEE = 2\n", **reviews("pass"))
    same = {**reviews("pass"), "conversation_id": first["conversation_id"]}
    details = card(site, change(site, "make it three", "FEE = 3\n", **same))

    asked = site.model.asked(REVIEW)[-1]
    for part in ("raise the fee", "make it three", "+FEE = 3", f"`{POSITIVE}`: passed"):
        assert part in asked.prompt
    assert "flawless" not in asked.text
    assert "FEE = 3" in asked.tool_outputs[0]
    assert "Read-only file system" in asked.tool_outputs[0]
    assert (details["verdict"], details["review"]) == ("pass", "I say pass.")


def test_the_reviewer_sees_attachments_answers_and_pins(site):
    member = site.member
    here = member.run("hello", project="reviewed")["conversation_id"]
    member.ok("POST", f"/v1/conversations/{here}/pins", {"text": "Fees are whole numbers."})
    files = [
        member.post("/v1/attachments", params={"name": name}, content=content).json()["id"]
        for name, content in {"spec.txt": b"The fee is seven.", "mock.png": PNG}.items()
    ]
    site.model.on(REVIEW, *reviews("pass")["review"])
    site.model.on("as attached", Ask("Which currency?"), Write("app.py", "FEE = 7\n"), Say("Done."))
    context = {"messages": [{"author": {"name": "theo"}, "text": "Seven, not eight."}]}
    asked = {"conversation_id": here, "attachments": files, "context": context}
    run = member.run("as attached", project="reviewed", **asked)
    (question,) = member.items("/v1/questions", run_id=run["id"])
    member.ok("POST", f"/v1/questions/{question['id']}/answer", {"answers": ["원화"]})
    eventually(lambda: member.wait(run)["state"] == "awaiting_approval")

    told = site.model.asked(REVIEW)[-1].prompt
    for part in (
        "spec.txt\nThe fee is seven.",
        "mock.png",
        "Which currency?",
        "원화",
        "whole numbers",
        "Seven, not eight.",
    ):
        assert part in told


def test_the_reviewer_sees_steering_after_a_broken_transcript_line(site):
    site.model.on(REVIEW, *reviews("pass")["review"])
    site.model.on("set a fee", Write("app.py", "FEE = 7\n"), Ask("Which currency?"), Say("Done."))
    run = site.member.run("set a fee", project="reviewed")
    (question,) = site.member.items("/v1/questions", run_id=run["id"])
    with (site.data / "runtime/transcripts" / f"{run['id']}.ndjson").open("a") as transcript:
        transcript.write('{"type": "steer", "text": "cut sh\n')
    site.lead.ok("POST", f"/v1/runs/{run['id']}/steer", {"text": "Keep it below ten."})
    site.member.ok("POST", f"/v1/questions/{question['id']}/answer", {"answers": ["원화"]})
    eventually(lambda: site.member.wait(run)["state"] == "awaiting_approval")

    told = site.model.asked(REVIEW)[-1].prompt
    assert "Keep it below ten." in told
    assert "cut sh" not in told


def test_a_failed_review_goes_back_with_its_findings(site):
    finding = {"file": "wallet-api/app.py", "line": 1, "severity": "blocker", "message": "Too high"}
    result = change(site, "a steep fee", "FEE = 99\n", worker="plain", **reviews("fail", finding))[
        "result"
    ]

    assert "wallet-api/app.py:1: Too high" in site.model.asked(FAILED)[-1].prompt
    assert (result["outcome"], result["findings"]) == ("failed", [finding | {"sentence": None}])


@pytest.mark.real_engines
def test_the_other_engine_can_review(site):
    pytest.importorskip("claude_agent_sdk", reason="needs the `claude` extra")
    crossed = reviews("pass") | {"project": "crossed"}
    assert card(site, change(site, "a second engine", "FEE = 2\n", **crossed))["verdict"] == "pass"
    asked = site.model.asked(REVIEW)[-1]
    assert "anthropic-version" in asked.headers
    assert asked.body["output_config"]["effort"] == "high"


@pytest.mark.parametrize(("project", "effort"), [("reviewed", "high"), ("hasty", "medium")])
def test_a_review_has_high_effort_unless_the_reviewer_is_set_to_another(site, project, effort):
    fields = reviews("pass") | {"project": project, "worker": "quick"}
    card(site, change(site, f"effort in {project}", "FEE = 2\n", **fields))
    assert site.model.asked(REVIEW)[-1].body["reasoning"]["effort"] == effort


def test_no_review_outweighs_a_failing_check(site):
    assert (
        change(site, "a free ride", "FEE = 0\n", **reviews("pass"))["result"]["verdict"] == "fail"
    )


NOWHERE = {"file": "nowhere.py", "line": 1, "severity": "note", "message": "Hm"}
INVENTED = Answer({"verdict": "pass", "summary": "Fine.", "findings": [NOWHERE]})


@pytest.mark.parametrize("reply", [Say("LGTM, pass!"), INVENTED, Fail(400)])
def test_an_unusable_review_is_inconclusive(site, reply):
    details = card(
        site, change(site, "odd review", "FEE = 2\n", project="reviewed", review=[reply])
    )

    assert (details["verdict"], statuses(details)) == ("inconclusive", ["passed"])
    assert details["review"].startswith("No review")


def test_a_secret_in_check_output_is_masked(site):
    secret = fake_secret()
    prints = f"FEE = 2\nprint(''.join(map(chr, {[ord(letter) for letter in secret]})))\n"
    output = card(site, change(site, "prints a token", prints))["checks"][0]["output"]
    assert output.strip()
    assert secret not in output


def test_the_lead_verifies_a_finished_run_of_its_own_project_only(site):
    failed = change(site, "to be verified", "FEE = 0\n")
    verify = [Call("verify_run", {"run_id": failed["id"]}), Say("Verified.")]
    site.model.on("is that so", *verify)

    assert site.member.run("is that so", kind=None)["result"]["verdict"] == "fail"
    assert "the fee is gone" in site.model.asked("is that so")[-1].tool_outputs[0]
    site.member.run("is that so", kind=None, project="reviewed")
    assert "no such run" in site.model.asked("is that so")[-1].tool_outputs[0]


def test_the_lead_verifies_only_so_often(site):
    made = change(site, "verified often", "FEE = 2\n", worker="plain")
    site.lead.decide(site.member.pending(made), "deny")
    site.member.result(made)
    site.model.on("again and again", *[Call("verify_run", {"run_id": made["id"]})] * 6, Say("Ok."))
    site.member.run("again and again", kind=None)

    outputs = site.model.asked("again and again")[-1].tool_outputs
    assert ["may verify 5 times" in each for each in outputs] == [False] * 5 + [True]


def test_the_lead_does_not_verify_once_the_budget_is_spent(site):
    spent = threading.Event()

    def verify(_):
        spent.wait(100)
        return Call("verify_run", {"run_id": other["id"]})

    site.model.on("on a shoestring", verify, Say("Ok."))
    lead = site.member.start("on a shoestring", kind=None, project="thrifty")
    other = site.member.run("spend it", kind="chat", project="thrifty")
    spent.set()
    site.member.result(lead)

    assert "daily budget is spent" in site.model.asked("on a shoestring")[-1].tool_outputs[0]
