"""With `land = "merge"`, the branch moves only to a tree whose checks have run."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_runtime.demo.model import Run, Say
from tests.support.git_http import git_server
from tests.support.repos import MONOREPO, git
from tests.support.runtime import WORKERS
from tests.support.scripts import describes, edits, plays, reply, restart
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

FILES = {**MONOREPO, "wallet-api/lib.py": "def fee(): pass\n"}
IMPORTS = 'python3 -B -c "import $(basename -s .py *.py | paste -sd,)"'


class Gate(ThreadingHTTPServer):
    """Each run of the checks reports the files that it sees here, and waits while it is shut."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Visit)
        self.seen, self.open = [], threading.Event()
        self.open.set()

    @property
    def check(self):
        return f"curl -fsS http://127.0.0.1:{self.server_port}/$(ls -A | paste -sd,)"

    @contextmanager
    def shut(self):
        self.seen.clear()
        self.open.clear()
        try:
            yield
        finally:
            self.open.set()


class _Visit(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(set(self.path[1:].split(",")))
        self.server.open.wait(60)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def gate():
    with Gate() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def queued(install, gate):
    def start(**config):
        wallet = {**WORKERS["wallet-api"], "network": True, "checks": [gate.check, IMPORTS]}
        project = {"land": "merge", "workers": {"wallet-api": wallet}}
        return install(files=FILES, project=project, config=config)

    return start


def waiting(site, **files):
    runs = [site.member.start(edits(site, f"add {n}.", f"{n}.py", t)) for n, t in files.items()]
    return [run for run in runs if site.member.pending(run)]


def line_up(site, gate, runs):
    """Approves them in order, while the first one's checks wait at the gate."""
    site.origin.commit({"README.md": runs[0]["id"]})
    for run in runs:
        site.lead.decide(site.member.pending(run)).raise_for_status()
        eventually(lambda: gate.seen)


def subjects(site):
    return git(site.origin.path, "log", "--reverse", "--format=%s", "--grep=Simdeong").splitlines()


def places(site):
    return [(run["id"], run["queue_place"]) for run in site.member.items("/v1/landing-queue")]


def test_changes_are_checked_together_keep_their_commits_and_survive_a_crash(
    queued, gate, database_url
):
    site = queued(database_url=database_url)
    runs = waiting(site, a="", b="", c="", d="")
    with gate.shut():
        line_up(site, gate, runs)
        assert places(site) == [(run["id"], n) for n, run in enumerate(runs, 1)]
        eventually(lambda: site.member.ok("GET", f"/v1/runs/{runs[-1]['id']}")["progress"] == [])
        site.kill()
        site.start()
        eventually(lambda: len(gate.seen) == 2)
        assert subjects(site) == []

    results = [site.member.result(run) for run in runs]

    assert subjects(site) == [f"Add wallet-api/{name}.py" for name in "abcd"]
    assert [r["commit"] for r in results] == [site.origin.head(f"main~{n}") for n in (3, 2, 1, 0)]
    assert {r["verdict"] for r in results} == {"pass"}
    assert gate.seen[1:] == [{"app.py", "lib.py", "a.py", "b.py", "c.py", "d.py"}]
    assert places(site) == []


def test_a_landing_whose_check_cannot_run_keeps_its_approval_and_its_trailer(install):
    wallet = {**WORKERS["wallet-api"], "checks": ["test ! -e no-tool || exit 127"]}
    site = install(project={"land": "merge", "workers": {"wallet-api": wallet}})
    [run] = waiting(site, a="")
    site.origin.commit({"wallet-api/no-tool": ""})
    assert (site.lead.land(run)["code"], subjects(site)) == ("not_checked", [])
    site.origin.commit({"wallet-api/no-tool": None})

    resumed = site.member.ok("POST", f"/v1/runs/{run['id']}/resume")

    assert site.member.result(resumed)["commit"] == site.origin.head()
    assert git(site.origin.path, "log", "-1", "--format=%B").endswith(f"Run: {run['id']}")


def test_the_culprit_goes_back_to_its_worker_and_the_others_land(queued, gate):
    site = queued()
    rename = site.member.run(plays(site, "rename", Run("sed -i s/fee/cost/ lib.py")))
    first, before, after = waiting(site, a="", b="", c="")
    steps = Run("echo 'from lib import fee' > use.py"), describes("Use the fee")
    culprit = site.member.run(plays(site, "use it", *steps))
    plays(site, "could not land", Run("sed -i s/fee/cost/ use.py"))
    with gate.shut():
        line_up(site, gate, [first, rename, before, culprit, after])

    failed = site.member.result(culprit)

    assert (failed["code"], failed["verdict"], failed["commit"]) == ("checks_failed", "fail", None)
    assert all(site.member.result(run)["commit"] for run in (first, rename, before, after))
    back = {"id": failed["successor"]}
    card = site.member.pending(back)["details"]
    assert (card["title"], card["revision"], card["verdict"]) == ("Use the fee", 2, "pass")
    assert "cannot import name 'fee'" in site.model.asked("could not land")[0].prompt
    assert site.member.ok("POST", f"/v1/runs/{culprit['id']}/resume")["id"] == back["id"]
    assert site.lead.land(back)["commit"] == site.origin.head()


def test_a_change_is_withdrawn_or_loses_its_vote_while_its_batch_is_checked(queued, gate):
    site = queued()
    first, kept, withdrawn, unbacked = waiting(site, a="", b="", c="", d="")
    with gate.shut():
        line_up(site, gate, [first, kept, withdrawn])
        site.caller("leaver", "lead").decide(site.member.pending(unbacked)).raise_for_status()
        assert site.member.ok("POST", f"/v1/runs/{first['id']}/cancel")["result"]["resumable"]
        eventually(lambda: {"b.py", "c.py", "d.py"} <= gate.seen[-1])
        site.member.ok("POST", f"/v1/runs/{withdrawn['id']}/cancel")
        assert places(site) == [(kept["id"], 1), (unbacked["id"], 2)]
        site.admin.ok("DELETE", "/v1/tokens/leaver")

    assert site.member.result(unbacked)["code"] == "votes_missing"
    assert (site.member.result(kept)["verdict"], subjects(site)) == (
        "pass",
        ["Add wallet-api/b.py"],
    )
    assert gate.seen[-1] == {"app.py", "lib.py", "b.py"}
    reply(site, withdrawn, plays(site, "did it land", Say("No.")), kind="chat")
    assert "withdrew" in site.model.asked("did it land")[0].prompt


def test_a_branch_that_moves_during_the_checks_is_checked_again(queued, gate):
    site = queued()
    (run,), good = waiting(site, a=""), site.origin.commit({"kms-api/kept.py": ""})
    site.origin.commit({"wallet-api/dump.txt": "customer data"})
    with gate.shut():
        line_up(site, gate, [run])
        git(site.origin.path, "update-ref", "refs/heads/main", good)

    assert site.origin.head(site.member.result(run)["commit"] + "^") == good
    assert gate.seen[-1] == {"app.py", "lib.py", "a.py"}


def test_a_tree_is_checked_once_unless_the_checks_have_changed(queued, gate):
    site = queued()
    (run,) = waiting(site, a="")
    assert (site.lead.land(run)["verdict"], len(gate.seen)) == ("pass", 1)

    later = reply(site, run, edits(site, "one more", "b.py"))
    restart(site, workers={"wallet-api": {"checks": ["test ! -e b.py"]}})
    assert site.lead.land(later)["code"] == "checks_failed"


def test_a_shutdown_does_not_wait_for_the_queue_and_a_new_target_stops_it(queued, gate):
    site = queued()
    (run,) = waiting(site, a="")
    with gate.shut():
        line_up(site, gate, [run])
        restart(site, land="pull_request")

    assert (site.member.result(run)["code"], subjects(site)) == ("target_changed", [])


def test_a_contract_cannot_break_its_client_unseen(install):
    client = {**WORKERS["kms-api"], "dependsOn": ["wallet-api/lib.py"]}
    client["checks"] = ["PYTHONPATH=../wallet-api python3 -B keys.py"]
    site = install(files=FILES, project={"land": "merge", "workers": {"kms-api": client}})
    assert site.member.pending(waiting(site, a="")[0])["details"]["checks"] == []
    rename = site.member.run(plays(site, "rename", Run("sed -i s/fee/cost/ lib.py")))
    (check,) = site.member.pending(rename)["details"]["checks"]
    assert (check["worker"], check["status"]) == ("kms-api", "passed")
    use = edits(site, "use it", "keys.py", "from lib import fee\n")
    site.lead.land(site.member.start(use, worker="kms-api"))

    failed = site.lead.land(rename)

    assert (failed["code"], failed["checks"][0]["worker"]) == ("checks_failed", "kms-api")
    assert site.member.result({"id": failed["successor"]})["code"] == "evaluation_failed"


@pytest.mark.parametrize("land", ["merge", "branch"])
def test_a_passing_fault_spends_no_approval_and_nothing_is_pushed_twice(install, land):
    site = install(started=False, project={"land": land})
    with git_server(site.origin.path) as remote:
        site.configure({"projects": {"payments": {"repo": remote.url}}})
        site.start()
        remote.fail_before, remote.fail_after = [502], [502]

        result = site.lead.land(site.member.start(edits(site, "rough weather")))

    assert (result["outcome"], remote.pushes) == ("succeeded", 1)
    assert result["commit"] == site.origin.head(result["branch"])


def test_a_hook_that_refuses_one_commit_does_not_stop_the_rest_of_its_batch(queued, gate):
    site = queued()
    runs = waiting(site, a="", bad="", c="")
    with gate.shut():
        line_up(site, gate, runs)
        (hook := site.origin.path / "hooks/pre-receive").parent.mkdir()
        hook.write_text("#!/bin/sh\nread old new ref\n! git log $old..$new | grep bad.py\n")
        hook.chmod(0o755)

    assert [site.member.result(run)["code"] for run in runs] == [None, "push_refused", None]
