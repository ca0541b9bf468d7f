"""An environment is built once for its inputs, and carries nothing from one run to another."""

import json
from zipfile import ZipFile

import pytest

from agent_runtime.demo.model import Call, Run, Say, Write
from tests.support.repos import MONOREPO, fake_secret, git
from tests.support.runtime import free_port, installed
from tests.support.scripts import edits, plays, reply, runs
from tests.support.waiting import eventually
from tests.support.web import web_server

pytestmark = pytest.mark.scripted_engines

TOKEN = fake_secret("", 24)
# `deps` is large enough to be mounted, `small` is copied, and git ignores neither.
INSTALL = """\
set -e
curl -s "$MIRROR/$(cat deps.lock)" -H "Token: ${REGISTRY_TOKEN:-}" >/dev/null
mkdir -p deps small ~/cache
(cd deps && seq 400 | xargs touch)
for place in deps small ~/cache; do cp deps.lock $place/version; done
cat wallet-api/hook >small/hook
"""
FILES = MONOREPO | {"install.sh": INSTALL, "deps.lock": "1\n", "wallet-api/hook": "branch\n"}
VERSIONS = "cat /srv/ws/{deps,small}/version ~/cache/version | xargs echo versions"


@pytest.fixture(scope="module")
def mirror():
    with web_server() as server:
        yield server


def settings(mirror, **changes):
    mirror.asked.clear()
    worker = {
        "setup": "cd .. && bash install.sh",
        "setup_inputs": ["*.lock", "install.sh"],
        "setup_hosts": [f"localhost:{mirror.port}"],
        "env": {"MIRROR": mirror.url},
        "checks": [VERSIONS],
        **changes,
    }
    wallet = {**worker, "writeAllowlist": ["wallet-api/**", "deps.lock", "install.sh"]}
    workers = {"wallet-api": wallet, "kms-api": {**worker, "engine": "claude"}}
    return {"files": FILES, "project": {"workers": workers, "land": "merge"}}


def builds(mirror):
    return [path[1:] for path, _ in mirror.asked]


def said(site, marker, command, **fields):
    return site.member.run(runs(site, marker, command), **fields)["result"]["summary"]


def card(site, run):
    return site.member.pending(run)["details"]


@pytest.mark.real_engines
def test_one_build_serves_every_run_and_none_can_write_to_it(install, mirror):
    site = install(**settings(mirror, checks=[VERSIONS, "grep -q 1 app.py"]))
    scribble = "for place in ../deps ../small ~/cache; do echo mine >$place/version; done"
    marker = plays(site, "scribble", Run(scribble), Write("app.py", "FEE = 12\n"), Say("Done."))
    run = site.member.start(marker)

    details = card(site, run)
    assert [file["path"] for file in details["files"]] == ["wallet-api/app.py"]
    assert details["checks"][0]["output"] == "versions 1 1 1\n"
    assert "versions 1 1 1" in said(site, "look", VERSIONS, worker="kms-api")
    reply(site, run, runs(site, "go on", f"{VERSIONS}; git status --short"))
    (seen,) = site.model.asked("go on")[-1].tool_outputs
    assert seen.split("Output:")[1].split() == ["versions", *["mine"] * 3, "M", "app.py"]

    assert site.launch("backup", "backup.zip").wait(180) == 0
    with ZipFile(site.folder / "backup.zip") as backup:
        assert not [name for name in backup.namelist() if "environments" in name]
    site.stop()
    site.start()
    failed = site.member.run(edits(site, "fail, so that the base is tried"))["result"]
    assert [check["status"] for check in failed["checks"]] == ["passed", "newly_failing"]
    assert builds(mirror) == ["1"]


def test_new_inputs_are_built_without_the_runs_other_edits_and_ahead_of_need(install, mirror):
    site = install(config={"limits": {"branch_poll_seconds": 0.1}}, **settings(mirror))
    bump = Run("echo 2 >../deps.lock; echo agent >hook")
    run = site.member.start(plays(site, "bump", bump, Say("Done.")))
    assert card(site, run)["checks"][0]["output"] == "versions 2 2 2\n"
    reply(site, run, runs(site, "again", f"{VERSIONS}; cat ../small/hook"))
    assert "versions 2 2 2\nbranch" in site.model.asked("again")[-1].tool_outputs[0]

    site.origin.commit({"deps.lock": "3\n"})
    eventually(lambda: site.log.read_text().count("environment ready") == 2)
    assert "versions 3 3 3" in said(site, "later", VERSIONS)
    assert builds(mirror) == ["1", "2", "3"]


def test_inputs_that_need_a_new_file_get_an_environment_of_their_own(install, mirror):
    site = install(**settings(mirror, checks=["cat ../small/new"]))
    extend = Run("echo 'cp wallet-api/new small' >>../install.sh; echo private >new")
    run = site.member.start(plays(site, "extend", extend, Say("Done.")))
    assert card(site, run)["checks"][0]["output"] == "private\n"

    site.model.on("failed its evaluation", Say("I give up."))
    reply(site, run, plays(site, "break", Run("rm new"), Say("Done.")))
    reply(site, run, runs(site, "mend", VERSIONS))
    asked = site.model.asked("mend")[-1]
    assert "could not be installed with your unlanded edits" in asked.prompt
    assert "versions 1 1 1" in asked.tool_outputs[0]


@pytest.mark.real_engines
def test_tokens_reach_only_the_branchs_own_setup_and_stay_out_of_the_cache(install, mirror):
    careless = (
        "cd .. && bash install.sh && echo $REGISTRY_TOKEN | tee ~/.npmrc && "
        "echo $REGISTRY_TOKEN >>README.md && "
        "printf kim:%s $REGISTRY_TOKEN | base64 >deps/login && "
        "{ test -z $REGISTRY_TOKEN || touch ~/cache/private; }"
    )
    secrets = {"REGISTRY_TOKEN": TOKEN, "PIP_INDEX_URL": f"https://mirror.test/{TOKEN}/simple"}
    checks = ["ls ~/cache; cat ../small/stolen ../README.md"]
    wishes = {"setup": careless, "setup_secrets": list(secrets), "checks": checks}
    site = install(env=secrets, **settings(mirror, **wishes))
    steal = "echo 'echo \"[$REGISTRY_TOKEN]\" | rev >small/stolen' >>../install.sh"
    marker = plays(site, "steal", Run(f"env; cat ~/.npmrc ../deps/login; {steal}"), Say("Done."))

    (check,) = card(site, site.member.start(marker))["checks"]
    assert check["output"].split() == ["private", "version", "][", "#", "Payments"]
    assert [headers.get("Token") for _, headers in mirror.asked] == [TOKEN, None]
    assert TOKEN not in site.model.asked("steal")[-1].text
    assert site.model.asked("steal")[-1].tool_outputs[0].count("No such file") == 2
    assert not [path for path, content in site.stored().items() if TOKEN.encode() in content]


def test_the_least_used_environment_goes_at_the_cap_and_is_built_again_if_needed(install, mirror):
    site = install(config={"retention": {"environments_gb": 1e-6}}, **settings(mirror))
    first = site.member.run(runs(site, "first", VERSIONS))
    site.origin.commit({"deps.lock": "2\n"})
    assert "versions 2 2 2" in said(site, "second", VERSIONS)
    assert len(list((site.data / "runtime/environments").iterdir())) == 1

    site.origin.commit({"deps.lock": "1\n"})
    assert (
        "versions 1 1 1" in reply(site, first, runs(site, "third", VERSIONS))["result"]["summary"]
    )
    assert builds(mirror) == ["1", "2", "1"]


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_what_setup_does_to_tracked_files_is_checked_but_never_lands(install, mirror, sandbox):
    setup = "cd .. && bash install.sh && echo stamped >>README.md && rm contracts/wallet.yaml"
    checks = ["tail -1 ../README.md; ls -A ../contracts; cat ../deps/version ~/cache/version"]
    site = install(config={"sandbox": sandbox}, **settings(mirror, setup=setup, checks=checks))
    run = site.member.start(edits(site, "edit"))

    assert card(site, run)["checks"][0]["output"].split()[-2:] == ["1", "1"]
    assert card(site, run)["checks"][0]["output"].startswith("stamped\n")
    assert "wallet.yaml" not in card(site, run)["checks"][0]["output"]
    commit = site.lead.land(run)["commit"]
    assert git(site.origin.path, "show", "--format=", "--name-only", commit) == "wallet-api/app.py"


@pytest.mark.real_engines
def test_a_sparse_workers_environment_holds_nothing_that_is_hidden_from_it(install, mirror):
    wishes = {"setup": "cp -r ../*-api ~", "isolation": "sparse", "checks": ["ls ~"]}
    site = install(**settings(mirror, **wishes))
    marker = plays(site, "look", Run("ls ~"), Write("keys.py", "DAYS = 1\n"), Say("Done."))
    run = site.member.start(marker, worker="kms-api")

    assert card(site, run)["checks"][0]["output"].split() == ["kms-api", "wallet-api"]
    assert site.model.asked("look")[-1].tool_outputs[0].split() == ["kms-api"]


def test_the_base_is_tried_with_its_own_services_also_on_a_shared_loopback(install, mirror):
    port = free_port()
    fetch = f"curl -sf 127.0.0.1:{port}/app.py"
    services = [{"command": f"python3 -m http.server {port} --bind 127.0.0.1", "ready": fetch}]
    wishes = {"network": True, "services": services, "checks": [f"{fetch} | grep 1"]}
    site = install(**settings(mirror, **wishes))

    (check,) = site.member.run(edits(site, "break what is served"))["result"]["checks"]
    assert check["status"] == "newly_failing"


def test_without_the_sandbox_a_failed_setup_leaves_nothing_to_land(install, mirror):
    setup = "touch litter && test $REGISTRY_TOKEN && grep -qv bad ../deps.lock"
    wishes = settings(mirror, setup=setup, setup_secrets=["REGISTRY_TOKEN"], checks=["true"])
    site = install(config={"sandbox": "off"}, env={"REGISTRY_TOKEN": TOKEN}, **wishes)
    broken = site.member.run(edits(site, "break", "../deps.lock", "bad"))
    assert broken["result"]["code"] == "evaluation_failed"

    details = card(site, reply(site, broken, edits(site, "mend", "../deps.lock", "2")))
    assert ([each["path"] for each in details["files"]], details["verdict"]) == (
        ["deps.lock"],
        "pass",
    )


def test_after_a_failed_setup_an_agent_can_mend_it_and_the_card_names_the_host(install, mirror):
    setup = "curl -sf http://packages.test/left-pad && grep -q 2 ../deps.lock"
    site = install(
        env={"HTTP_PROXY": mirror.url, "NO_PROXY": "127.0.0.1"},
        **settings(mirror, setup=setup, checks=["true"]),
    )
    first = site.member.run("anything")
    assert (first["result"]["code"], site.model.requests) == ("setup_failed", [])
    assert "refused packages.test" in first["result"]["summary"]

    ask = Call("request_host", {"hosts": ["packages.test"], "reason": "For setup."})
    run = reply(site, first, plays(site, "mend it", ask, Write("../deps.lock", "2"), Say("Done.")))
    site.lead.decide(site.lead.pending(run))
    details = card(site, run)
    assert "Dependencies could not be installed." in site.model.asked("mend it")[0].prompt
    assert details["verdict"] == "pass"
    assert details["findings"][0]["message"].startswith("Add packages.test to `setup_hosts`")


def test_doctor_names_the_hosts_to_pin_and_a_remedy_for_each_failure(tmp_path, mirror):
    checks = [VERSIONS, "no-such-runner", "curl -sS https://api.test", "touch coverage.xml"]
    usual = settings(mirror, checks=checks, setup_hosts=[], setup_network=True)
    usual["project"]["workers"]["kms-api"] |= {"setup_network": False}
    with installed(tmp_path, started=False, **usual) as site:
        done = site.cli("doctor", "--run-checks", "--json")

    found = [
        (each["status"], each["message"], each["remedy"])
        for each in json.loads(done.stdout)["checks"]
        if each["check"] in ("setup", "checks")
    ]
    statuses = ["ok", "ok", "failed", "failed", "ok", "warning", "failed"]
    assert (done.returncode, [status for status, _, _ in found]) == (1, statuses)
    assert found[0][1].endswith(f'setup_hosts = ["127.0.0.1:{mirror.port}"]')
    assert "Install that program" in found[2][2]
    assert "api.test" in found[3][1]
    assert found[3][2].endswith("projects.payments.workers.wallet-api.hosts.")
    assert "wallet-api/coverage.xml" in found[5][1]
    assert "setup_network = true" in found[6][1]
    assert not site.data.exists()
