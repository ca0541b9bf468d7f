"""What a release stored opens whole, and its waiting runs finish. `stories.py` names them."""

import json
import tarfile
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import sqlalchemy

from agent_runtime.demo import investigation as demo
from agent_runtime.demo.model import Ask, Hang, Run, Say
from agent_runtime.execution.placing import MOVED
from tests.conftest import NEEDS_MARIADB, database_on
from tests.releases import desk_stories, later_stories, pool_stories, stories, team_stories
from tests.releases.comparing import missing
from tests.releases.pinned import HERE, MADE_IN, ON_FORGE, RELEASES, answer
from tests.support.api import ask
from tests.support.databases import plain_engine
from tests.support.following import Followed
from tests.support.github import github
from tests.support.repos import git
from tests.support.runtime import Client, free_port, installed
from tests.support.scripts import plays, reply
from tests.support.waiting import eventually
from tests.support.webhooks import SECRET, Receiver

# Codex itself still resumes each thread that it has stored.
pytestmark = pytest.mark.scripted_engines

FIRST, PREVIOUS, NEWEST = "5245b60", "58a82adf", "ef49b48"
# These stored no revisions, waivers or landing queue.
BEFORE_CHANGES = (FIRST, "a7b604d")
# Nor did these store what `later_stories.py` makes.
BEFORE_PLANS = (*BEFORE_CHANGES, "cb89b124")
# Nor these what `team_stories.py` makes.
BEFORE_TEAMS = (*BEFORE_PLANS, "b5ca2667")
# Nor these what `desk_stories.py` makes.
BEFORE_DESKS = (*BEFORE_TEAMS, "b0ae4b7f")
# Nor these what `pool_stories.py` makes.
BEFORE_POOLS = (*BEFORE_DESKS, "58a82adf")
ANSWER = "Round half up."

# The file that each run's commit changes.
LANDS = {
    "land": "wallet-api/land.py",
    "land of an override": "wallet-api/broken.py",
    "land of a revert": "wallet-api/regret.py",
    "land of an offer": "kms-api/accepted.py",
    "land of a delegation": "wallet-api/delegated.py",
    "land on a stack": "wallet-api/upper.py",
    "land with one vote": "wallet-api/quorum.py",
    "scope": "extra.md",
    "scope after a steer": "steered.md",
    "worker question": "wallet-api/picked.py",
    "queued code": "wallet-api/code.py",
    "queued grant": "granted.md",
    "queued land": "wallet-api/queued_land.py",
    "queued offer": "kms-api/taken.py",
    "queued override": "wallet-api/broken.py",
    "queued revert": "wallet-api/mistake.py",
    "queued rollback": "wallet-api/denied.py",
    "due run": "wallet-api/due.py",
    "killed landing": "wallet-api/landing.py",
}
LANDS_OF_CHANGES = {
    "land of an edit": "wallet-api/edited.py",
    "land of a revision": "wallet-api/draft.py\nwallet-api/revised.py",
    "land of a denial": "wallet-api/reopened.py",
    "land with a waiver": "wallet-api/waived.py",
    "land with a tied vote": "wallet-api/tied.py",
    "wholly waived": "wallet-api/suspect.py",
}
LATER_LANDS = {
    "plan": "wallet-api/waiting.py",
    "queued plan": "wallet-api/queued.py",
    "land of a plan": "wallet-api/started.py",
    "land with context": "wallet-api/heard.py",
    "land on two branches": "wallet-api/roof.py",
    "land on a pull request": "wallet-api/addition.py",
    "reply on an unmerged branch": "wallet-api/sequel.py",
}
TEAM_LANDS = {
    "land on a thread's branch": "wallet-api/on_top.py",
    "land without its owner": "kms-api/half.py\nwallet-api/half.py",
    "scope of a part": "joint.md\nkms-api/second_half.py",
    "queued joint change": "kms-api/queued_half.py\nwallet-api/queued_half.py",
    "due joint run": "kms-api/due_half.py\nwallet-api/due_half.py",
}
DESK_LANDS = {"land after line comments": "wallet-api/lined.py\nwallet-api/unit.py"}
POOL_LANDS = {
    "land from a machine": "wallet-api/abroad.py",
    "reply after the pool": "wallet-api/away.py\nwallet-api/home.py",
}

# The way from SQLite to MariaDB is a backup, and the runs in one are those in its data directory.
# So each release's runs are finished once, and only those of the longest migration on both.
FINISHED = [
    *((release, "data", "sqlite") for release in RELEASES if release != PREVIOUS),
    *((release, "backup", "mysql") for release in (FIRST, PREVIOUS)),
]
ONLY_OPENED = [
    (PREVIOUS, "data", "sqlite"),
    *((release, "backup", "mysql") for release in RELEASES if release not in (FIRST, PREVIOUS)),
    *((release, "backup", "sqlite") for release in (FIRST, NEWEST)),
]


def _case(release, source, backend):
    marks = [] if release == FIRST else [pytest.mark.slow]
    marks += [NEEDS_MARIADB] if backend == "mysql" else []
    return pytest.param((release, source, backend), marks=marks, id=f"{release}-{source}-{backend}")


@contextmanager
def upgraded(folder, release, source, backend, *, working=True):
    """Today's runtime, on a release's config and on its data directory or its backup."""
    with (
        database_on(backend, folder) as url,
        installed(folder, started=False, env={"HOOK": SECRET, "GITHUB_TOKEN": "dummy"}) as site,
        github(site.origin) as hub,
        Receiver() as hook,
        tarfile.open(HERE / release / "stored.tar.xz") as archive,
    ):
        archive.extraction_filter = lambda member, _: member  # `filter=` needs Python 3.11.4.
        archive.extractall(kept := folder / "release")
        old = SimpleNamespace(**json.loads((kept / "record.json").read_text()))
        site.origin.path.rename(folder / "unused.git")
        (kept / "origin.git").rename(site.origin.path)
        here = {key: site.config[key] for key in ("listen", "engines")}
        site.config = old.config
        site.configure(here | {"database_url": url, "webhooks": {"ci": {"url": hook.url}}})
        for name in old.config["projects"].keys() & ON_FORGE:
            site.configure({"projects": {name: {"github": hub.settings}}})
        if release not in BEFORE_TEAMS:
            team_stories.restore_forge(hub, old.forge)
        elif release not in BEFORE_PLANS:
            hub.open(next(_opened_branches(old)))
        site.hub, old.pulls = hub, len(hub.pulls)
        if source == "backup":
            assert site.launch("restore", kept / "backup.zip").wait(180) == 0, site.log.read_text()
        else:
            _move_in(kept / "data", site.data)
        if release not in BEFORE_CHANGES:
            _leave_origin_in_place(site)
        stories.script(site.model)
        site.model.on(stories.REPAIR, Run("rm ../stray.md"))
        if not working:
            # The first turn keeps the only slot, so no time goes into runs that nobody looks at.
            site.configure({"limits": {"concurrent_runs": 1, "drain_seconds": 0}})
            site.model.on("", Hang())
        threading.Thread(target=hook.serve_forever, args=[0.02], daemon=True).start()
        try:
            site.start()
            now = {path: answer(site.admin, path) for path in old.answers}
            owed = stories.deliveries(site)
            link = site.admin.ok("GET", "/v1/projects/payments/link")["url"]
            page = site.admin.get(httpx.URL(link).raw_path.decode()).text
            yield SimpleNamespace(
                site=site, old=old, now=now, owed=owed, page=page, hook=hook, hub=hub, source=source
            )
        finally:
            site.stop()
            hook.shutdown()


def _opened_branches(old):
    results = (said.get("result") for said in old.answers.values() if isinstance(said, dict))
    return (result["branch"] for result in results if result and result.get("url"))


def _move_in(data, target):
    """An upgrade leaves the data directory in its place. So must this seem to, for checkouts."""
    data.rename(target)
    for checkout in target.glob("runtime/checkouts/*"):
        state, link = checkout / "state.json", checkout / "history"
        state.write_text(state.read_text().replace(str(MADE_IN), str(target.parent)))
        objects = target.parent / link.readlink().relative_to(MADE_IN)
        link.unlink()
        link.symlink_to(objects)


def _leave_origin_in_place(site):
    """A card is voided if its repository has moved, which an upgrade does not do."""
    moved = sqlalchemy.text("UPDATE revisions SET repo = replace(repo, :old, :new)")
    with plain_engine(site.database_url).begin() as conn:
        conn.execute(moved, {"old": str(MADE_IN), "new": str(site.folder)})


@pytest.fixture(scope="module", params=[_case(*each) for each in FINISHED])
def upgrade(request, tmp_path_factory):
    """After people have said yes to everything."""
    release = request.param[0]
    with upgraded(tmp_path_factory.mktemp("site"), *request.param) as upgrade:
        site, ids = upgrade.site, upgrade.old.ids
        site.model.on(ANSWER, Say("Rounded."))
        for name, text in {"worker question": "wallet-api", "killed at a question": ANSWER}.items():
            (question,) = site.member.items("/v1/questions", run_id=ids[name], state="pending")
            site.member.ok("POST", f"/v1/questions/{question['id']}/answer", {"answers": [text]})
        evidence = f"/v1/investigations/{ids['investigation']}/evidence"
        site.member.ok("POST", evidence, {"evidence": demo.BUNDLES[2]})
        site.member.ok("POST", f"/v1/runs/{ids['killed in a turn']}/resume")
        due = f"/v1/schedules/{ids['due schedule']}"
        ids["due run"] = eventually(lambda: site.member.ok("GET", due)["last_run_id"])
        upgrade.run = lambda name: site.member.ok("GET", f"/v1/runs/{ids[name]}")
        upgrade.has_changes = release not in BEFORE_CHANGES
        if upgrade.has_changes:
            _take_up_changes(upgrade)
        upgrade.has_plans = release not in BEFORE_PLANS
        if upgrade.has_plans:
            _remind_of(site, site.member.pending(upgrade.run("plan")))
            sequel = reply(site, upgrade.run("unmerged branch"), "Make sequel.py")
            ids["reply on an unmerged branch"] = sequel["id"]
        upgrade.has_desks = release not in BEFORE_DESKS
        upgrade.has_pools = release not in BEFORE_POOLS
        if upgrade.has_pools:
            at_home = reply(site, upgrade.run("thread on a machine"), "Make home.py")
            ids["reply after the pool"] = at_home["id"]
        upgrade.has_teams = release not in BEFORE_TEAMS
        if upgrade.has_teams:
            _take_up_teamwork(upgrade)
        _approve_everything(site)
        if upgrade.has_teams:
            _go_on_with_pull_requests(upgrade)
        yield upgrade


def _take_up_changes(upgrade):
    site, ids = upgrade.site, upgrade.old.ids
    _, second = upgrade.run("half waived")["result"]["suspects"]
    ids["wholly waived"] = site.admin.ok("POST", f"/v1/suspects/{second['id']}/waive")["run"]["id"]
    tied = site.member.pending(upgrade.run("land with a tied vote"))
    upgrade.second_vote = site.caller("ada", "lead").decide(tied).json()
    site.member.result(upgrade.run("merge last"))
    resumed = site.member.ok("POST", f"/v1/runs/{ids['merge withdrawn']}/resume")
    site.lead.land(resumed)


def _take_up_teamwork(upgrade):
    site, ids = upgrade.site, upgrade.old.ids
    due = f"/v1/schedules/{ids['due joint schedule']}"
    ids["due joint run"] = eventually(lambda: site.member.ok("GET", due)["last_run_id"])
    upgrade.lacking = site.member.pending(upgrade.run("land without its owner"))
    site.caller("keys").decide(upgrade.lacking).raise_for_status()


def _go_on_with_pull_requests(upgrade):
    site, hub = upgrade.site, upgrade.hub
    discussed, red, undoing = (
        upgrade.run(name)["conversation_id"]
        for name in ("land for a comment", "land for a red CI", "revert after a merge")
    )
    undone = site.member.ok("GET", f"/v1/conversations/{undoing}")["parent_id"]
    upgrade.pulls = [Followed(site, thread) for thread in (discussed, red, undone)]
    discussed, red, revert = upgrade.pulls
    hub.push(red.page.branch, {"wallet-api/by_hand.py": "made = True\n"})
    (offer,) = red.offers()
    red.settle(offer).raise_for_status()
    eventually(lambda: (len(discussed.turns()), len(red.turns())) == (3, 2))
    _approve_everything(site)
    eventually(lambda: discussed.states() == ["answered"] * 3)
    hub.comment(red.number, "One more thing.", "dee")
    hub.comment(revert.number, "Please create after_all.py", "ana")
    hub.merge(discussed.number)
    team_stories.poll(site)
    site.lead.land(revert.turn(1))
    eventually(lambda: red.offers() and discussed.read()["state"] == "merged")


def _remind_of(site, approval):
    """Its stored reminder is due in decades, so that time is brought forward."""
    due = sqlalchemy.text("UPDATE approvals SET remind_at = 1 WHERE id = :id AND remind_at > 1")
    with plain_engine(site.database_url).begin() as conn:
        assert conn.execute(due, {"id": approval["id"]}).rowcount == 1
    ask(site.member, "Wakes the timer")
    eventually(
        lambda: any(
            (event["type"], event["run_id"]) == ("approval.expiring", approval["run_id"])
            for event in stories.events(site)
        )
    )


def _approve_everything(site):
    while waiting := [run for run in stories.runs(site) if not run["result"]]:
        for approval in site.lead.items("/v1/approvals", state="pending"):
            site.lead.decide(approval).raise_for_status()
        assert site.admin.wait(waiting[-1])["state"] in ("finished", "awaiting_approval")


def opens_whole(upgrade):
    site, old = upgrade.site, upgrade.old
    assert list(missing(old.answers, upgrade.now)) == []
    assert list(missing(old.deliveries, upgrade.owed)) == []
    assert stories.events(site)[: len(old.events)] == old.events
    with Client(site.url, old.token) as member:
        assert member.items("/v1/search", q="regret")
        page = httpx.get(site.url + httpx.URL(old.link).raw_path.decode(), trust_env=False)
        assert "Make land.py" in page.text
    _filters_find_earlier_runs(site)
    assert "Land this change?" in upgrade.page


def _filters_find_earlier_runs(site):
    def labels(run):
        result = run["result"]
        workers = filter(None, [run["worker"], *(part["worker"] for part in run["parts"])])
        landed = result["outcome"] == "succeeded" and result["commit"]
        outcomes = [result["outcome"], "landed"] if landed else [result["outcome"]]
        found = {("worker", each) for each in workers} | {("outcome", each) for each in outcomes}
        return found | {("requester", run["requester"]["id"])}

    ended = site.admin.items("/v1/runs", state="finished", limit=200)
    expected = {(run["id"], label) for run in ended for label in labels(run)}
    listed = {
        (run["id"], (name, value))
        for name, value in {label for _, label in expected}
        for run in site.admin.items("/v1/runs", limit=200, **{name: value})
    }
    assert ("outcome", "landed") in {label for _, label in expected}
    assert {each for each in listed if each[0] in {run["id"] for run in ended}} == expected


def test_all_that_was_stored_is_still_there(upgrade):
    opens_whole(upgrade)


@pytest.mark.slow
@pytest.mark.parametrize("case", [_case(*each) for each in ONLY_OPENED])
def test_the_other_copies_open_whole(case, tmp_path):
    with upgraded(tmp_path, *case, working=False) as upgrade:
        opens_whole(upgrade)
        if case[0] not in BEFORE_POOLS:
            _a_pool_knows_its_machines_again(upgrade.site)


def _a_pool_knows_its_machines_again(site):
    site.stop()
    site.configure({"machines": {"temporal": f"127.0.0.1:{free_port()}", "local": False}})
    site.start()

    known = {m["name"]: m["drained"] for m in site.admin.ok("GET", "/v1/machines")["machines"]}
    assert known == {pool_stories.WORKED: True, pool_stories.UNUSED: False}


def test_each_waiting_change_lands_as_one_commit(upgrade):
    origin = upgrade.site.origin
    lands = LANDS | (LANDS_OF_CHANGES if upgrade.has_changes else {})
    lands |= (LATER_LANDS if upgrade.has_plans else {}) | (TEAM_LANDS if upgrade.has_teams else {})
    lands |= (DESK_LANDS if upgrade.has_desks else {}) | (POOL_LANDS if upgrade.has_pools else {})
    for name, path in lands.items():
        result = upgrade.run(name)["result"]
        assert result["outcome"] == "succeeded", (name, result["summary"])
        assert origin.head(result["branch"]) == result["commit"], name
        assert git(origin.path, "show", "--format=", "--name-only", result["commit"]) == path, name
    pushed = upgrade.run("killed landing")["result"]["branch"]
    assert git(origin.path, "rev-list", "--count", f"main..{pushed}") == "1"
    if upgrade.has_changes:
        _the_queue_went_on_in_order(upgrade)
    if upgrade.has_teams:
        _threads_keep_their_branches_and_each_comment_is_answered_once(upgrade)


def _threads_keep_their_branches_and_each_comment_is_answered_once(upgrade):
    origin, (discussed, red, revert) = upgrade.site.origin, upgrade.pulls

    def added(branch):
        log = ("log", "--reverse", "--first-parent", "--format=", "--name-only", f"main..{branch}")
        return [Path(path).stem for path in git(origin.path, *log).split()]

    # Each started from `develop`, into which `undone.py` was merged.
    assert added(discussed.page.branch)[1:] == ["discussed", "answered", "asked", "behind_a_card"]
    assert len(discussed.answers()) == 3
    assert added(red.page.branch)[1:] == ["red", "green", "by_hand", "suggested"]
    assert [each["comments"][0]["body"] for each in red.offers("dismissed")] == ["Buy now!"]
    assert added(revert.page.branch)[1:] == ["undone", "after_all"]
    assert (
        revert.turn(1)["conversation_id"] == upgrade.run("revert after a merge")["conversation_id"]
    )
    shared = upgrade.run("land on a thread's branch")["result"]["branch"]
    assert added(shared)[1:] == ["shared", "by_hand", "on_top"]
    merge = upgrade.run("land of a merge")["result"]
    assert origin.head(merge["branch"]) == merge["commit"]
    assert (added(f"{merge['commit']}^1"), added(f"{merge['commit']}^2")) == (
        ["behind"],
        ["undone"],
    )


def _the_queue_went_on_in_order(upgrade):
    site = upgrade.site
    log = git(site.origin.path, "log", "--reverse", "--format=%H", "--grep=Simdeong", stories.TRUNK)
    commits = log.split()
    in_order = ("first", "pushed", "batched", "left", "last")
    results = [upgrade.run(f"merge {name}")["result"] for name in in_order]

    assert [(r["commit"], r["verdict"]) for r in results] == [(c, "pass") for c in commits[:5]]
    assert upgrade.run("merge right")["result"]["code"] == "checks_failed"
    later = git(site.origin.path, "show", "--format=", "--name-only", *commits[5:])
    assert later.split() == ["wallet-api/withdrawn.py", "wallet-api/mended.py"]
    assert site.member.items("/v1/landing-queue") == []


def test_commits_keep_their_titles_authors_and_parents(upgrade):
    def message(name, parent=""):
        commit = upgrade.run(name)["result"]["commit"] + parent
        return git(upgrade.site.origin.path, "log", "-1", "--format=%B", commit)

    # Earlier releases took a commit's title from the request.
    make = "Add wallet-api/" if upgrade.has_changes else "Make "
    assert message("land of a revert").startswith(f'Revert "{make}regret.py"')
    assert message("queued revert").startswith(f'Revert "{make}mistake.py"')
    assert message("queued rollback").startswith("Add wallet-api/denied.py")
    assert message("land on a stack", "^").startswith(f"{make}lower.py")
    assert "token:admin" in message("scope after a steer")
    assert "token:admin" in message("land with one vote")
    assert upgrade.run("queued override")["result"]["verdict"] == "fail"
    told = [each.prompt for each in upgrade.site.model.asked("Make code.py")]
    assert "수수료 3원" in told[0]
    if upgrade.has_changes:
        assert message("land of an edit").startswith("수수료를 고친다\n\nFixes #41\n")
        assert message("wholly waived").startswith("Add keys")
        assert upgrade.second_vote["code"] == "already_voted"
        assert message("land with a tied vote").count("Approved-by") == 2
    if upgrade.has_plans:
        _each_run_on_a_stack_has_its_own_branch(upgrade)
    if upgrade.has_teams:
        _joint_changes_keep_their_owners_votes_and_masked_words(upgrade)


def _joint_changes_keep_their_owners_votes_and_masked_words(upgrade):
    site, commit = upgrade.site, upgrade.run("land without its owner")["result"]["commit"]

    assert [each["worker"] for each in upgrade.lacking["missing"]] == ["kms-api"]
    assert git(site.origin.path, "log", "-1", "--format=%B", commit).count("Approved-by") == 2
    assert team_stories.KEY in site.model.asked("Make due_half.py")[0].prompt
    assert team_stories.KEY not in str(upgrade.run("due joint run"))


def _each_run_on_a_stack_has_its_own_branch(upgrade):
    site = upgrade.site
    for name, height in {
        "land on two branches": 3,
        "land on a pull request": 2,
        "reply on an unmerged branch": 2,
    }.items():
        top = upgrade.run(name)
        stack = site.member.items("/v1/runs", conversation_id=top["conversation_id"])
        heads = [site.origin.head(f"simdeong/{run['id']}") for run in stack]
        commits = git(site.origin.path, "rev-list", f"main..{top['result']['commit']}").split()
        assert (heads, len(heads)) == (commits, height), name
    result = upgrade.run("land on a pull request")["result"]
    assert result["url"] == upgrade.hub.pull_from(result["branch"]).url
    assert len(upgrade.hub.pulls) == upgrade.old.pulls + 1


def test_an_engines_stored_thread_goes_on(upgrade):
    (asked, *_) = upgrade.site.model.asked("you may also change granted.md")

    assert any("Need more" in prompt for prompt in asked.prompts[:-1])


def test_a_repair_turn_that_was_used_stays_used(upgrade):
    result = upgrade.run("scope after a repair")["result"]

    assert (result["outcome"], result["changed_files"]) == ("blocked", ["stray.md"])


def test_runs_that_change_no_code_finish(upgrade):
    member, ids = upgrade.site.member, upgrade.old.ids

    def artifact(name, path):
        return member.get(f"/v1/runs/{ids[name]}/artifacts/{path}").text

    assert upgrade.run("queued chat")["result"]["summary"] == "Fees are in won."
    if upgrade.has_plans:
        assert later_stories.HEARD in upgrade.site.model.asked("Explain refunds")[0].prompt
        assert artifact("shown file", "shown/fees.log") == "수수료 3원\n"
    assert artifact("queued write", "b.md") == "made = True\n"
    assert "Keep a memo short." in upgrade.site.model.asked("Make b.md")[0].text
    assert "Round 1" in (report := artifact("queued consult", "consultation.md"))
    assert "Round 2" not in report
    talk = member.ok("GET", f"/v1/conversations/{upgrade.run('queued handoff')['conversation_id']}")
    assert (talk["choice"]["effort"], len(talk["sessions"])) == ("low", 2)
    for name, state in {
        "investigation": "resolved",
        "queued investigate": "awaiting_evidence",
    }.items():
        assert member.ok("GET", f"/v1/investigations/{ids[name]}")["state"] == state
    assert member.ok("GET", f"/v1/approvals/{ids['external approval']}")["state"] == "approved"
    if upgrade.has_teams:
        _a_review_is_posted_once_and_its_session_stays_untrusted(upgrade)
    if upgrade.has_desks:
        _a_request_keeps_its_choice_and_selection(upgrade)
    if upgrade.has_pools:
        _a_thread_comes_home_from_its_machine(upgrade)


def _a_thread_comes_home_from_its_machine(upgrade):
    runs = map(upgrade.run, ("thread on a machine", "reply after the pool"))

    assert [run["machine"] for run in runs] == [pool_stories.WORKED, "local"]
    assert MOVED in upgrade.site.model.asked("Make home.py")[0].prompt


def _a_request_keeps_its_choice_and_selection(upgrade):
    run = upgrade.run("queued choice")
    talk = upgrade.site.member.ok("GET", f"/v1/conversations/{run['conversation_id']}")

    assert (run["result"]["outcome"], talk["choice"]["effort"]) == ("succeeded", "low")
    assert desk_stories.SELECTED in upgrade.site.model.asked("Explain this line")[0].prompt


def _a_review_is_posted_once_and_its_session_stays_untrusted(upgrade):
    site, ids = upgrade.site, upgrade.old.ids

    def post(name):
        return site.member.wait(site.member.ok("POST", f"/v1/runs/{ids[name]}/post-review"))

    assert upgrade.run("queued review")["result"]["findings"][0]["message"] == team_stories.FINDING
    assert post("posted review")["id"] == ids["posting"]
    assert post("review")["result"]["code"] == "review_posted"
    pull = upgrade.hub.pulls[upgrade.run("review")["result"]["reviewed"]["pull_request"]]
    assert [team_stories.FINDING in each["body"] for each in pull.lines] == [True, True]

    chat = upgrade.run("untrusted chat")
    for question, where in {"Explain it": {}, "Explain ours": {"branch": "main"}}.items():
        reply(site, chat, question, project="forge", kind="chat", **where)
    assert team_stories.SWAYED in site.model.asked("Explain it")[0].text
    assert team_stories.SWAYED not in site.model.asked("Explain ours")[0].text


def test_leads_and_offers_still_start_work(upgrade):
    site, ids = upgrade.site, upgrade.old.ids
    for name in ("lead", "queued lead"):
        report, task = site.member.items("/v1/runs", parent_id=ids[name])
        assert site.model.asked(task["result"]["commit"])
        assert report["result"]["summary"] == "Fees are in won."

    (offer,) = upgrade.run("offer")["result"]["offers"]
    taken = site.lead.land(site.member.ok("POST", f"/v1/offers/{offer['id']}/accept"))
    assert site.origin.read("kms-api/offered.py", taken["commit"]) == "made = True"


def test_a_question_that_was_open_can_be_answered(upgrade):
    result = upgrade.run("killed at a question")["result"]

    assert (result["outcome"], result["summary"]) == ("succeeded", "Rounded.")


def test_other_runs_that_were_executing_end_as_crashed(upgrade):
    site, ids = upgrade.site, upgrade.old.ids
    going_on = {"killed landing", "killed at a question"}
    for name in {name for name in ids if name.startswith("killed")} - going_on:
        result = upgrade.run(name)["result"]
        assert (result["outcome"], result["code"]) == ("crashed", "runtime_stopped"), name
    asked = site.member.items("/v1/approvals", run_id=ids["killed at a command"])
    assert [each["state"] for each in asked] == ["voided"]
    assert "handoff_failed" in [event["data"].get("code") for event in stories.events(site)]

    # The edits of a turn are only in its checkout, and a backup holds no checkouts.
    (resumed,) = site.member.items(
        "/v1/runs", conversation_id=upgrade.run("killed in a turn")["conversation_id"], limit=1
    )
    saved = ["wallet-api/half.py"] if upgrade.source == "data" else []
    assert (resumed["result"]["outcome"], resumed["result"]["changed_files"]) == (
        "succeeded",
        saved,
    )


def test_webhooks_get_what_they_were_owed(upgrade):
    owed = {each["id"]: each for each in upgrade.old.events if each["type"] == "run.finished"}

    def received():
        return {(event := json.loads(body))["id"]: event for _, body in upgrade.hook.got["/"]}

    eventually(lambda: owed.keys() <= received().keys())
    assert list(missing(owed, received())) == []


def test_the_same_types_of_event_come_with_the_same_fields(upgrade):
    def fields(events):
        # Progress comes by the clock, so a quick run has none.
        timed = "run.progress"
        return {(e["type"], key) for e in events for key in ("", *e["data"]) if e["type"] != timed}

    site, old = upgrade.site, upgrade.old.events
    stories.without_agents(site)
    asking = site.member.run(plays(site, "Unsure", Ask("Up?")), kind="chat")
    site.member.ok("POST", f"/v1/runs/{asking['id']}/cancel")

    assert fields(old) - fields(stories.events(site)[len(old) :]) == set()


@pytest.mark.both_databases
@pytest.mark.parametrize("name", RELEASES)
def test_an_export_opens_whole_and_goes_on(site, name):
    with tarfile.open(HERE / name / "stored.tar.xz") as archive:
        old, export = (archive.extractfile(each).read() for each in ("record.json", "export.zip"))
    old = json.loads(old)
    path = f"investigations/{old['ids']['investigation']}"
    demo.script(site.model)

    site.member.post(
        "/v1/investigations/import?project=payments", content=export
    ).raise_for_status()

    now = answer(site.member, path)
    for key in ("state", "symptom", "hypotheses", "requests", "verdicts", "bundles", "audit"):
        assert list(missing(old["answers"][path][key], now[key], key)) == []
    first = f"{path}/evidence/ev-001"
    assert answer(site.member, first) == old["answers"][first]
    site.member.ok("POST", f"/v1/{path}/evidence", {"evidence": demo.BUNDLES[2]})
    assert site.member.ok("GET", f"/v1/{path}", wait=100)["state"] == "resolved"
