"""The pool as operators see and drain it. Its remote machine dials in through the shipped nginx."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

from agent_runtime.cli.checks import pool as checks
from agent_runtime.core.config import Config
from agent_runtime.core.errors import ConfigError
from agent_runtime.core.sentences import say
from agent_runtime.demo.model import Hold, Say, Write
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.machines import store
from agent_runtime.machines.overview import MachineView, PoolView, TemporalView
from approval_store.tables import audit
from bot.cards.machines import pool_lines
from bot.cards.result import Outputs, result_card
from bot.strings import Strings
from tests.support.api import as_received
from tests.support.commands import simdeong
from tests.support.discord_cards import EN, finished, remaining
from tests.support.discord_loopback import BotProcess, LoopbackDiscord
from tests.support.nginx import NGINX, nginx_before
from tests.support.runtime import CHANNEL, MEMBER_ROLE, free_port, installed
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

WORKERS = {
    "wallet-api": {"runs_on": ["gpu"], "checks": ["true"]},
    "kms-api": {"checks": ["sleep 600"]},
}


@pytest.fixture(scope="module")
def site(temporal, tmp_path_factory):
    if not NGINX:
        pytest.skip("needs nginx")
    config = {"machines": {"temporal": temporal.address}, "limits": {"concurrent_runs": 3}}
    folder, proxy = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("nginx")
    with (
        installed(folder, config=config, project={"workers": WORKERS}) as site,
        nginx_before(site, proxy, "/simdeong") as url,
    ):
        trust = {"SSL_CERT_FILE": str(proxy / "fullchain.pem")}
        site.machine("big", labels=["gpu"], url=url, env=trust).start()
        site.machine("_예비_")
        eventually(lambda: site.member.ok("GET", "/v1/machines")["slots"] == 5)
        yield site


def machines(site):
    return {each["name"]: each for each in site.member.ok("GET", "/v1/machines")["machines"]}


def command(site, *arguments, **env):
    return simdeong(site.folder, site.env | env, *arguments)


def metrics(site):
    families = text_string_to_metric_families(site.member.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(each.name, *each.labels.values()): each.value for each in samples}


def doctor(site, *flags):
    """What it says, by check. Discord is not asked, since there is no token."""
    found = {}
    for each in json.loads(command(site, "doctor", "--json", *flags)[1])["checks"]:
        assert each["status"] == "ok" or each["remedy"]
        said = f"{each['status']}: {each['message']} {each['remedy'] or ''}".strip()
        found.setdefault(each["check"], []).append(said)
    return found


def page_of(site, run):
    return site.member.get(site.member.ok("GET", f"/v1/runs/{run['id']}/link")["url"]).text


def test_the_api_the_command_and_doctor_show_the_same_pool(site):
    pool = site.member.ok("GET", "/v1/machines")
    assert [(m["name"], m["state"], m["slots"], m["labels"]) for m in pool["machines"]] == [
        ("_예비_", "offline", 0, []),
        ("big", "ready", 2, ["gpu"]),
        ("local", "ready", 3, []),
    ]
    assert (pool["temporal"]["reachable"], pool["waiting"], pool["capacity"]) == (True, 0, 5)
    assert site.member.ok("GET", "/v1/status")["pool"] == pool
    assert site.member.ok("GET", "/readyz") == {"status": "ready"}
    assert (
        "_예비_   offline\nbig      ready    0/2   0     gpu\n"
        in command(site, "pool", "status")[1]
    )
    found = doctor(site)
    assert "with standalone activities" in found["temporal"][0]
    assert found["temporal"][1].startswith("warning: Machines (_예비_, big) look for 127.0.0.1")
    assert found["machines"][0] == "ok: Ready, with 5 slots in all: big, local."
    assert [each[:23] for each in found["machines"][1:]] == ["warning: Offline: _예비_."]


@pytest.mark.slow
def test_discord_shows_the_pool_in_both_languages(site):
    with LoopbackDiscord() as discord:
        discord.answer_within = 30
        discord.add_role("member", MEMBER_ROLE)
        ada, channel = discord.add_member("ada", [MEMBER_ROLE]), discord.add_channel("p", CHANNEL)
        with BotProcess(discord, site.url, site.data / "bot.token"):
            asked = (discord.slash(ada, channel, "status", locale=each) for each in ("en-US", "ko"))
            english, korean = (discord.answer_to(each)["content"] for each in asked)
    assert english.endswith(
        "🖥️ **Machines** · 0 of 5 slots in use\n-# `_예비_` · offline\n"
        "-# `big` · ready · 0/2 · `gpu`\n-# `local` · ready · 0/3"
    )
    assert "슬롯 5개 중 0개 사용 중\n-# `_예비_` · 오프라인" in korean


def test_a_drained_machine_finishes_its_turn_and_takes_no_more_until_it_is_put_back(site):
    go_on, admin = threading.Event(), {"SIMDEONG_TOKEN": site.admin.token}
    site.model.on("raise the fee", Hold(go_on), Write("app.py", "FEE = 2\n"), Say("Raised."))
    site.model.on("look again", Say("Looked."))
    first = site.member.start("raise the fee")
    eventually(lambda: machines(site)["big"]["busy"])

    status, said = command(site, "pool", "drain", "big", "--timeout", "0", **admin)
    assert (status, said.splitlines()[0]) == (1, "big is draining. Jobs left: 1.")
    scraped = metrics(site)
    assert [scraped["simdeong_machine_state", "big", s] for s in ("ready", "draining")] == [0, 1]
    assert scraped["simdeong_machine_slots_busy", "big"] == scraped["simdeong_temporal_up",] == 1
    assert (scraped["simdeong_pool_slots",], scraped["simdeong_pool_slots_busy",]) == (3, 0)

    second = site.member.start("look again")
    path = f"/v1/runs/{second['id']}"
    (line,) = eventually(lambda: site.member.ok("GET", path)["progress"])
    assert line == "⏳ Waiting for a machine with the labels gpu: none is taking work."
    assert metrics(site)["simdeong_pool_waiting_jobs",] == 1
    assert line[2:] in page_of(site, second)
    assert "failed: wallet-api's runs wait" in doctor(site)["machines"][-1]

    with ThreadPoolExecutor() as beside:
        waiting = beside.submit(site.cli, "pool", "drain", "big", "--wait")
        go_on.set()
        assert waiting.result().stdout.endswith("big is drained, and idle.\n")
    assert command(site, "pool", "undrain", "big") == (0, "big takes work.\n")
    assert site.member.result(second)["summary"] == "Looked."
    assert site.member.pending(first)["kind"] == "land"
    assert "Machine <code>big</code>" in page_of(site, first)
    trail = site.admin.items("/v1/audit", subject="machine:big", limit=2)
    assert [(each["action"], each["actor"] and each["actor"]["id"]) for each in trail] == [
        ("machine.undrained", None),
        ("machine.drained", "token:admin"),
    ]


def test_a_machine_is_not_idle_while_its_jobs_checks_run_on_another(site):
    go_on = threading.Event()
    site.model.on("rotate keys", Hold(go_on), Write("keys.txt", "new\n"), Say("Rotated."))
    run = site.member.start("rotate keys", worker="kms-api")
    (home,) = eventually(lambda: [name for name, each in machines(site).items() if each["busy"]])
    (other,) = {"big", "local"} - {home}
    site.admin.ok("POST", f"/v1/machines/{home}/drain")
    go_on.set()

    eventually(lambda: [machines(site)[name]["busy"] for name in (home, other)] == [0, 1])
    assert [machines(site)[home][field] for field in ("state", "jobs")] == ["draining", 1]
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")
    eventually(lambda: machines(site)[home]["state"] == "drained")
    site.admin.ok("POST", f"/v1/machines/{home}/undrain")


def test_only_admins_drain_and_only_machines_that_exist(site):
    assert site.lead.post("/v1/machines/big/drain").json()["code"] == "not_an_admin"
    assert site.person("42").post("/v1/machines/big/undrain").json()["code"] == "not_an_admin"
    assert site.outsider.get("/v1/machines").status_code == 403
    assert "pool" not in site.outsider.ok("GET", "/v1/status")
    assert "simdeong_machine" not in site.outsider.get("/metrics").text
    for name in ("BIG", "..", "big?", "큰 것"):
        said = f"There is no machine named {name}. The pool has: _예비_, big, local."
        assert command(site, "pool", "drain", name) == (2, said)
    assert "no machine's name" in command(site, "pool", "drain", "a/b")[1]
    assert not any(each["drained"] for each in machines(site).values())


def test_a_restored_backup_keeps_the_tokens_and_the_drains(site, install, tmp_path):
    assert "is offline, and will take no work" in command(site, "pool", "drain", "_예비_")[1]
    assert site.admin.ok("POST", "/v1/machines/local/drain")["state"] == "drained"
    assert command(site, "backup", tmp_path / "all.zip")[0] == 0
    for name in ("_예비_", "local"):
        site.admin.ok("POST", f"/v1/machines/{name}/undrain")

    other = install(started=False, config={"machines": site.config["machines"]})
    assert command(other, "restore", tmp_path / "all.zip")[0] == 0
    other.start()
    spare = other.machine("unused")
    spare.env["SIMDEONG_TOKEN"] = site.machines["_예비_"].env["SIMDEONG_TOKEN"]
    spare.start()
    states = {name: each["state"] for name, each in machines(other).items()}
    assert states == {
        "_예비_": "drained",
        "big": "offline",
        "local": "drained",
        "unused": "offline",
    }
    eventually(lambda: other.member.ok("GET", "/readyz")["cause"] == "No machine is ready.")


def test_without_a_pool_nothing_speaks_of_one(install):
    site = install(config={"machines": None})
    site.model.on("hello", Say("Hello."))
    assert 'id="machine"' not in page_of(site, site.member.run("hello", kind="chat"))
    assert "pool" not in site.member.ok("GET", "/v1/status")
    assert not [name for name, *_ in metrics(site) if "machine" in name or "pool" in name]
    assert site.admin.post("/v1/machines/local/drain").json()["code"] == "no_pool"
    assert "Add [machines] to its config" in command(site, "pool", "status")[1]


def test_a_host_that_takes_no_work_needs_no_sandbox_and_says_when_temporal_is_down(
    install, monkeypatch
):
    async def refuse(*_, **__):
        raise ConfigError("There is no sandbox here.")

    monkeypatch.setattr(Sandbox, "check", refuse)
    monkeypatch.setattr(Sandbox, "spawn", refuse)
    preview = {"command": "serve", "port": 3000}
    site = install(
        started=False,
        config={
            "machines": {"temporal": f"127.0.0.1:{free_port()}", "local": False},
            "browser": "no-such-browser",
        },
        project={"workers": {"wallet-api": {"checks": ["false"], "preview": preview}}},
    )
    found = doctor(site, "--run-checks")
    failing = {check for check, said in found.items() if any("failed: " in s for s in said)}
    assert failing == {"secrets", "temporal", "machines"}
    assert "Start Temporal" in found["temporal"][0]
    assert "No machine has a token" in found["machines"][0]
    assert "nothing of it was run here" in found["checks"][0]

    site.start()
    eventually(lambda: site.member.ok("GET", "/v1/machines")["temporal"]["problem"])
    assert site.member.ok("GET", "/readyz")["status"] == "degraded"
    assert metrics(site)["simdeong_temporal_up",] == 0

    site.configure({"machines": {"local": True, "api_key_env": "UNSET_KEY"}})
    found = doctor(site)
    assert [found[each][0][:7] for each in ("sandbox", "previews", "temporal")] == ["failed:"] * 3
    assert "UNSET_KEY" in found["temporal"][0]


def test_doctor_names_a_missing_namespace_and_labels_that_this_host_lacks(install, temporal):
    config = {"machines": {"temporal": temporal.address, "namespace": "nowhere"}}
    found = doctor(install(started=False, config=config, project={"workers": WORKERS}))
    assert "namespace create --namespace nowhere" in found["temporal"][0]
    assert "Start `simdeong machine --label gpu`" in found["machines"][-1]


@pytest.mark.parametrize(
    ("address", "tls", "remote", "warning"),
    [
        ("[::1]:7233", False, ["a"], "on their own hosts"),
        ("LocalHost:7233", True, ["a"], "on their own hosts"),
        ("127.0.0.1:7233", False, [], None),
        ("temporal.example:7233", False, [], "no TLS"),
        ("temporal.example:7233", True, ["a"], None),
    ],
)
def test_doctor_judges_temporals_address_by_its_text(address, tls, remote, warning):
    said = [each.message for each in checks.of_address(address, tls, remote)]
    assert [warning in each for each in said] == ([True] if warning else [])


def troubled_pool():
    many = [MachineView(name=f"m{n:02}", state="drained", drained=True, slots=1) for n in range(40)]
    lost = MachineView(name="z_z", state="cut_off", drained=False, slots=2, labels=("a_b",))
    temporal = TemporalView(reachable=False, problem="*down* @everyone")
    return PoolView(
        machines=[*many, lost], temporal=temporal, slots=0, busy=0, waiting=1, capacity=8
    )


def test_a_large_pool_in_trouble_is_told_briefly_with_the_trouble_first():
    assert pool_lines(EN, as_received(troubled_pool()), 2).splitlines() == [
        "🖥️ **Machines** · 1 job waits for a slot",
        "⚠️ Temporal cannot be used, so new work waits. \\*down\\* @\u200beveryone",
        "-# `z_z` · cut off from Temporal · 0/2 · `a_b`",
        "-# `m00` · drained · 0/1",
        EN("card.more", count=39),
    ]
    found = list(checks.of_running(Config(), troubled_pool()))
    assert [each.status for each in found] == ["failed", "failed", "warning", "warning"]
    assert found[0].remedy.startswith("It keeps trying. Restart it only if [machines] has changed")
    assert found[2].message == "Cut off from Temporal: z_z."


def test_a_result_names_a_remote_machine_only_where_it_may_be_the_cause():
    def card(machine, language="en", **result):
        run, left = replace(finished(**result), machine=machine), remaining(actions=["resume"])
        return result_card(Strings(language), run, None, Outputs(), (), left).text

    assert "🖥️ `big`" in card("big", outcome="timed_out")
    assert "🖥️" not in card("local", outcome="timed_out") + card("big", summary="Done.")
    said = say("machine.lost_edits", name="big")
    lost = {"outcome": "crashed", "code": "machine_lost", "summary": said.en, "sentence": said}
    for language, headline, resume in (("en", "was lost", "Resume"), ("ko", "머신", "이어서 하기")):
        text = card("big", language, **lost)
        assert headline in text.splitlines()[0]
        assert Strings(language)("kept.earlier") in text
        assert (text.count("big"), text.count(resume)) == (1, 1)


async def test_a_repeated_drain_is_audited_once(db):
    for drained in (False, True, True, False):
        await db.transact(store.set_drained, "big", drained)
    actions = await db.read(lambda conn: conn.scalars(select(audit.c.action).order_by("seq")).all())
    assert actions == ["machine.drained", "machine.undrained"]
