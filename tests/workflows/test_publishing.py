"""The pull request of a landed change, on the stand-in for GitHub."""

import pytest

from agent_runtime.demo.model import Answer, Say, Write
from tests.support.api import refused
from tests.support.github import github
from tests.support.repos import MONOREPO, fake_secret, git
from tests.support.runtime import WORKERS, installed
from tests.support.scripts import describes, plays, reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

TEMPLATE = "## Summary\n<!-- Say why. -->\n\n## Checklist\n- [ ] I told @finance\n"
BEGIN = "<!-- simdeong:begin "
PAGE = "https://simdeong.example/run/"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with github() as hub:
        each_run = {"repo": "origin.git", "land": "pull_request", "github": hub.settings}
        each_run |= {"workers": WORKERS, "pull_requests": {"follow": False}}
        project = each_run | {
            "branch_name": "simdeong/{slug}",
            "pull_requests": {"follow": False, "link_run_page": True},
        }
        checked = {"wallet-api": WORKERS["wallet-api"] | {"checks": ["test -n '@all'"]}}
        projects = {
            "reviewed": project | {"review": True, "workers": WORKERS | checked},
            "drafting": each_run | {"pull_requests": {"follow": False, "draft": True}},
            "branching": {"repo": "origin.git", "workers": WORKERS},
        }
        with installed(
            tmp_path_factory.mktemp("site"),
            project=project,
            config={"projects": projects, "public_url": "https://simdeong.example"},
            files=MONOREPO | {"docs/Pull_Request_Template.md": TEMPLATE},
            env={"GITHUB_TOKEN": "dummy-forge-token"},
        ) as site:
            site.hub, hub.origin = hub, site.origin
            yield site


@pytest.fixture
def site(running):
    yield running
    running.hub.mend()
    running.hub.token, running.hub.private = None, True


def writes(site, title, description=""):
    name = f"{title.replace(' ', '_')}.py"
    return plays(site, f"{title}!", Write(name, "x = 1\n"), describes(title, description), Say("."))


def pull_of(site, result):
    return site.hub.pulls[result["pull_request"]["number"]]


def test_each_revision_updates_one_pull_request_and_peoples_words_stay(site):
    secret = fake_secret()
    finding = {"file": "README.md", "line": 1, "severity": "warning"}
    finding["message"] = f"Ask @security. Fixes #7 <!-- simdeong:end --> {secret}"
    prompt = writes(site, "Add fees", "Closes #41.")
    review = {"verdict": "pass", "summary": "Fine.", "findings": [finding]}
    site.model.on("Review this change.", Answer(review))
    run = site.member.start(prompt, project="reviewed")
    first = site.lead.land(run)
    pull = pull_of(site, first)

    assert (first["url"], first["pull_request"]["opened"]) == (pull.url, True)
    assert (pull.title, pull.draft) == ("Add fees", False)
    top, section = pull.body.split(BEGIN)
    assert top == "## Summary\n\nCloses #41.\n\n## Checklist\n\n- [ ] I told (at)finance\n\n"
    for part in ("requested by `member`", "approved by `lead`", "✅ `test -n '@all'` passed", PAGE):
        assert part in section
    assert "⚠️ Warning · `README.md:1` · Ask (at)security. Fixes (#7)" in section
    assert (secret in section, section.count("<!--")) == (False, 1)

    pull.title = "Fees, at last"
    pull.body = pull.body.replace("[ ]", "[x]").replace("\n", "\r\n") + "\r\n\r\nShip on Monday."
    theirs = site.hub.push(pull.branch, {"kms-api/theirs.py": "y = 1\n"}, "Tidy up, @all")
    site.hub.private = False
    later = reply(site, run, writes(site, "Round fees", "## Summary\nHalf up."), project=None)
    second = site.admin.land(later)

    assert second["pull_request"] == {"number": pull.number, "opened": False}
    assert (pull.title, pull.body.count(BEGIN)) == ("Fees, at last", 1)
    assert pull.body.startswith(top.replace("[ ]", "[x]").replace("\n", "\r\n"))
    assert pull.body.endswith("Ship on Monday.")
    told = [first["commit"][:8], "`lead`", f"{theirs[:8]} **Tidy up, (at)all**"]
    told += [second["commit"][:8], "`admin`", "> Half up.", f"passed · {second['commit'][:8]}"]
    assert sorted(told, key=pull.body.index) == told
    assert (pull.body.count("Closes #41"), PAGE in pull.body) == (1, False)


def test_someone_elses_pull_request_gets_only_the_section(site):
    site.hub.push("mina/rates", {"wallet-api/rates.py": "RATE = 1\n"})
    pull = site.hub.open("mina/rates", "Rates", "My own words.", draft=True)

    run = site.member.start(writes(site, "Test rates", "They had none."), pull_request=pull.number)

    assert site.lead.land(run)["pull_request"] == {"number": pull.number, "opened": False}
    assert (pull.title, pull.draft) == ("Rates", True)
    assert pull.body.startswith(f"My own words.\n\n{BEGIN}")
    assert "> They had none." in pull.body


def test_a_request_outranks_the_project_on_drafts_also_after_a_reply(site):
    run = site.member.run(writes(site, "Sketch it"), draft=True)
    later = reply(site, run, writes(site, "Sketch more"))
    assert site.member.pending(later)["details"]["draft"]
    assert pull_of(site, site.lead.land(later)).draft

    for title, asked in (("As usual", {}), ("Ready now", {"draft": False})):
        run = site.member.start(writes(site, title), project="drafting", **asked)
        pull = pull_of(site, site.lead.land(run))
        assert (pull.draft, PAGE in pull.body) == (not asked, False)

    asked = {"kind": "code", "worker": "wallet-api", "prompt": "Hi", "draft": True}
    response = site.member.post("/v1/runs", json=asked | {"project": "branching"})
    refused(response, 422)
    assert 'land = "branch"' in response.json()["detail"]


def test_a_bad_token_stops_the_push_and_a_failed_update_does_not_hide_one(site):
    hub, before = site.hub, site.origin.branches()
    run = site.member.run(writes(site, "Cap fees"))
    hub.token = "another"
    assert "GITHUB_TOKEN" in site.lead.land(run)["summary"]
    assert site.origin.branches() == before

    hub.token = None
    hub.fail("lost", on="pulls.create")
    opened = site.lead.result(site.lead.ok("POST", f"/v1/runs/{run['id']}/resume"))
    pull = pull_of(site, opened)
    assert opened["pull_request"]["opened"]
    assert [each["head"] for each in hub.opened].count(pull.branch) == 1

    hub.fail(502, times=None, on="pulls.update")
    behind = site.lead.land(reply(site, run, writes(site, "Cap again")))
    assert (behind["outcome"], behind["url"]) == ("succeeded", pull.url)
    assert behind["commit"] == site.origin.head(pull.branch)
    assert behind["summary"].startswith("The commit is pushed, but the description")
    assert "Cap again" not in pull.body

    hub.mend()
    site.lead.land(reply(site, run, writes(site, "Cap once more")))
    assert all(title in pull.body for title in ("Cap again", "Cap once more"))


@pytest.mark.parametrize("project", ["payments", "drafting"])
def test_a_crash_opens_no_second_one_even_if_the_first_is_gone_by_then(site, project):
    hub = site.hub
    run = site.member.run(writes(site, f"Crash in {project}"), project=project)
    card, count = site.lead.pending(run), len(hub.pulls)
    hub.fail("lost", on="pulls.create")
    with hub.lock:
        take_fault = hub.take_fault
        # Once it is open, the runtime hears nothing more.
        hub.take_fault = lambda name: 502 if hub.pulls.get(count + 1) else take_fault(name)
    site.lead.decide(card).raise_for_status()
    pull = eventually(lambda: hub.pulls.get(count + 1))
    site.kill()
    del hub.take_fault
    hub.close(pull.number)
    git(site.origin.path, "branch", "-D", pull.branch)
    site.start()

    result = site.lead.result(run)
    assert (result["outcome"], result["commit"]) == ("succeeded", pull.commit)
    assert result["pull_request"] == {"number": pull.number, "opened": True}
    assert (len(hub.pulls), pull.branch in site.origin.branches()) == (count + 1, False)


def test_a_rebased_commit_keeps_its_record_and_an_amended_one_loses_it(site, tmp_path):
    run = site.member.start(writes(site, "Stay the same"))
    pull = pull_of(site, site.lead.land(run))
    site.lead.land(reply(site, run, writes(site, "Get amended")))
    site.origin.commit({"README.md": "Moved on.\n"})
    git(tmp_path, "clone", "-q", "--branch", pull.branch, site.origin.path, ".")
    git(tmp_path, "rebase", "-q", "origin/main")
    (tmp_path / "wallet-api/Get_amended.py").write_text("x = 666\n")
    git(tmp_path, "commit", "-q", "--all", "--amend", "--no-edit")
    git(tmp_path, "push", "-q", "--force")
    rebased, amended = (git(tmp_path, "rev-parse", each)[:8] for each in ("HEAD^", "HEAD"))

    site.lead.land(reply(site, run, writes(site, "Come after")))

    entries = {each[:8]: each for each in pull.body.split("\n\n")}
    assert entries[rebased].endswith("approved by `lead` · rebased since, with the same edits")
    assert "approved" not in entries[amended]
