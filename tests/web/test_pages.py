"""What a link opens, and what it does not."""

import re
import time
from types import SimpleNamespace

import httpx
import pytest

from agent_runtime.core.config import Config
from agent_runtime.core.storage import Storage
from agent_runtime.demo.model import Run, Say, Write
from agent_runtime.execution import links
from tests.support.repos import fake_secret
from tests.support.scripts import describes, edits, plays

pytestmark = pytest.mark.scripted_engines


@pytest.fixture
def visitor(site):
    with httpx.Client(base_url=site.url, trust_env=False, verify=False, timeout=120) as client:
        yield client


@pytest.fixture
def signer(site):
    """Enough of a runtime to make and read this site's links."""
    config = Config.model_validate({"listen": site.config["listen"]})
    return SimpleNamespace(config=config, storage=Storage(site.data))


def link_to(site, run):
    return site.member.ok("GET", f"/v1/runs/{run['id']}/link")["url"]


@pytest.mark.both_databases
def test_the_page_tells_a_runs_story_without_its_secrets(site, visitor):
    secret = fake_secret()
    site.model.on("raise the fee", Write("app.py", "FEE = 22\n"), Say("Raised it."))
    run = site.member.start(f"raise the fee\nwith {secret}")
    site.lead.decide(site.lead.pending(run), "deny", reason=f"Too high {secret}")

    response = visitor.get(url := link_to(site, run))

    for shown in ("raise the fee", "wallet-api/app.py", ">22<", "Raised it.", "Voted to deny"):
        assert shown in response.text
    assert "Too high" in response.text
    assert secret not in response.text
    assert "$0.00" not in response.text, "this model has no price"
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert response.headers["referrer-policy"] == "no-referrer"
    assert "거절됨" in visitor.get(url, headers={"Accept-Language": "ko-KR"}).text
    assert "+FEE = 22" in visitor.get(f"{url}/patch").text
    assert "Raised it." in visitor.get(f"{url}/transcript").text


def section(page, name):
    return page.partition(f'<section id="{name}"')[2].partition("</section")[0]


def test_the_page_shows_the_stored_revision_and_what_became_of_its_card(site, visitor):
    steps = Run("git mv app.py main.py"), describes("Move <the> app", "Fixes #41"), Say("Moved.")
    first = site.member.start(plays(site, "please move it", *steps))
    site.lead.decide(site.member.pending(first), "deny", reason="Not this week")
    site.member.result(first)
    run = site.lead.ok("POST", f"/v1/runs/{first['id']}/reopen")
    card = site.member.pending(run)
    card = site.lead.ok("POST", f"/v1/approvals/{card['id']}/edit", {"title": "Rename <it>"})
    asked = {"text": edits(site, "one more thing", "more.py")}
    site.lead.ok("POST", f"/v1/approvals/{card['id']}/request-changes", asked)

    page = visitor.get(link_to(site, run)).text

    assert "<h1>Rename &lt;it&gt;</h1>" in page
    for shown in (
        "Revision 3",
        "Acts on issues</span> <code>Fixes #41",
        "Asked by</span> member",
        "To a new branch off</span> <code>main",
        "wallet-api/app.py → wallet-api/main.py",
        "Reworded by lead",
        "Not this week",
        "lead asked for changes.",
    ):
        assert shown in section(page, "change")
    for shown in ("Put up again", "lead edited its title", "Changes requested"):
        assert shown in section(page, "timeline")
    assert "<h1>Move &lt;the&gt; app</h1>" in visitor.get(link_to(site, first)).text


def test_a_suspected_secret_and_its_waiver_are_on_the_pages(site, visitor):
    blocked = site.member.run(edits(site, "a fixture", "fixture.py", f"A = '{fake_secret()}'\n"))
    (suspect,) = blocked["result"]["suspects"]
    waived = site.lead.ok("POST", f"/v1/suspects/{suspect['id']}/waive", {"reason": "A sample"})
    site.member.pending(waived["run"])

    before, after = (visitor.get(link_to(site, run)).text for run in (blocked, waived["run"]))

    assert "wallet-api/fixture.py:1" in section(before, "guard")
    assert "Suspected secret waived" in section(before, "timeline")
    assert "lead waived a suspected secret" in section(after, "change")
    assert "A sample" in section(after, "change")
    assert "After the waiver, continued in" in before
    assert "Continues" in after


def test_a_blocked_run_shows_what_the_guard_found(site, visitor):
    site.model.on("stray", Run("ln -s /nowhere out"), Say("Linked."))
    run = site.member.run("stray")
    (violation,) = run["result"]["violations"]

    guard = visitor.get(link_to(site, run)).text.partition('id="guard"')[2].partition("</section")
    assert violation["path"] in guard[0]


def test_links_on_a_page_expire_with_it_and_lead_to_no_other_run(site, visitor, signer):
    site.model.on("a guide", Write("guide.md", "# Guide\n"), Say("Written."))
    run = site.member.run("a guide", kind="write", topic="guide", paths=["guide.md"])
    soon = int(time.time()) + 600
    page = visitor.get(links.link(signer, "run", run["id"], expires=soon)).text

    found = dict(re.findall(r'"\.\./(\w+)/([^"/]+)', page))
    assert {kind: links.verify(signer, kind, token) for kind, token in found.items()} == {
        "run": ([run["id"]], soon),
        "download": ([run["id"], "guide.md"], soon),
    }
    assert visitor.get(f"/download/{found['download']}").text == "# Guide\n"
    assert visitor.get(f"/project/{found['run']}").status_code == 403
    assert site.outsider.get(f"/v1/runs/{run['id']}/link").status_code == 404


def test_a_link_that_does_not_work_gets_a_page_that_says_why(visitor, signer):
    expired = links.link(signer, "run", "run_x", expires=int(time.time()) - 1)
    cases = [
        *((expired + below, 404, "is not valid") for below in ("/", "/pat")),
        *((expired + below, 403, "has expired") for below in ("", "/live", "/patch")),
        (expired[:-5], 403, "not valid"),
        ("/run/한글", 403, "not valid"),
        (links.link(signer, "run", "run_x"), 404, "no longer here"),
        (links.link(signer, "project", "gone"), 404, "no longer here"),
    ]
    for url, status, words in cases:
        response = visitor.get(url)
        assert response.status_code == status
        assert re.search(f"<h1>.*{words}", response.text)
