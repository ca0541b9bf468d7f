"""Files that an agent attaches to its answer, through the API."""

import hashlib
import io
import zipfile

import httpx
import pytest

from agent_runtime.demo.model import Answer, Fail, Hang, Run, Say, Write
from tests.support.scripts import describes, hanging, plays, reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

SITE = {"config": {"artifacts": {"shown_files": 3}}}
PNG = b"\x89PNG\r\n\x1a\nchart"
DRAW = Run(r"printf '\x89PNG\r\n\x1a\nchart' > /srv/outbox/chart.png")
TOKEN = "ghp_" + hashlib.sha256(b"shown").hexdigest()[:36]


def logs(name, text="ok"):
    return Run(f"echo {text} > /srv/outbox/{name}")


def shown(run):
    return [file["path"] for file in run["shown_files"]]


def refused(run):
    return {file["name"]: file["reason"] for file in run["refused_files"]}


def download(site, run, path):
    return site.member.get(f"/v1/runs/{run['id']}/artifacts/{path}")


@pytest.mark.real_engines
@pytest.mark.parametrize("engine", ["codex", "claude"])
def test_a_read_only_run_shows_files_once_and_keeps_its_engine(site, engine):
    first = site.member.run(plays(site, f"hello {engine}", Say("Hi.")), kind="chat", worker=None)
    site.member.ok("PATCH", f"/v1/conversations/{first['conversation_id']}", {"engine": engine})
    said = Say("See ![the chart](/srv/outbox/chart.png), and /srv/ws/wallet-api/app.py.")
    note = Write("/srv/outbox/note.md", "# Note\n")
    run = reply(site, first, plays(site, f"draw with {engine}", DRAW, note, said))
    engines = site.engines()
    later = reply(site, run, plays(site, f"look with {engine}", Run("true"), Say("No more.")))

    assert "save it in /srv/outbox" in site.model.asked(f"draw with {engine}")[0].text
    assert (shown(run), refused(run)) == (["shown/chart.png", "shown/note.md"], {})
    assert run["result"]["summary"] == "See the chart (`chart.png`), and wallet-api/app.py."
    assert download(site, run, "shown/chart.png").content == PNG
    assert (shown(later), download(site, later, "shown/chart.png").status_code) == ([], 404)
    assert set(site.engines()) >= set(engines)


def test_a_refused_file_is_reported_and_the_answer_stands(site):
    steps = [
        logs("a-env.log", f"GITHUB_TOKEN={TOKEN}"),
        logs(f"b-{TOKEN}.log"),
        logs("fake.png"),
        logs("run.sh"),
        Run("ln -s /srv/ws/wallet-api/app.py /srv/outbox/link.txt"),
        logs("good.log"),
        Run("chmod 0 /srv/outbox"),
    ]
    run = site.member.run(plays(site, "show the logs", *steps, Say("Here.")), kind="chat")
    reply(site, run, plays(site, "where are they", Say("Sorry.")))
    reasons = refused(run)

    assert (run["result"]["outcome"], run["result"]["summary"]) == ("succeeded", "Here.")
    assert shown(run) == shown(run["result"]) == ["shown/good.log"]
    assert reasons["a-env.log"].startswith("a secret on line 1")
    assert reasons["b-[masked].log"] == "its name holds a secret"
    assert reasons["fake.png"] == "it is not a PNG image"
    assert reasons["run.sh"].startswith("it needs one of the allowed extensions: png")
    assert "link.txt" in reasons
    assert "fake.png: it is not a PNG image" in site.model.asked("where are they")[0].prompt
    assert TOKEN not in str(run)
    assert not any(TOKEN.encode() in f.read_bytes() for f in site.data.glob("runtime/blobs/*"))


def test_a_card_has_the_files_and_the_commit_does_not(site):
    steps = Write("app.py", "FEE = 7\n"), DRAW, describes("Raise the fee"), Say("Done.")
    run = site.member.run(plays(site, "raise it and plot it", *steps))
    card = site.lead.pending(run)
    page = httpx.get(site.member.ok("GET", f"/v1/runs/{run['id']}/link")["url"], trust_env=False)
    packed = site.member.get(f"/v1/runs/{run['id']}/artifacts.zip").content

    assert [file["approval_id"] for file in run["shown_files"]] == [card["id"]]
    assert [file["path"] for file in card["details"]["files"]] == ["wallet-api/app.py"]
    assert zipfile.ZipFile(io.BytesIO(packed)).read("shown/chart.png") == PNG
    assert "<img" in page.text.partition('id="shown"')[2]


def test_a_run_that_fails_or_is_stopped_still_shows_its_files(site):
    failed = site.member.run(plays(site, "plot and fail", DRAW, Fail(400)), kind="chat")
    stopped = hanging(site, "plot and hang", logs("so-far.log"), kind="chat")
    site.member.ok("POST", f"/v1/runs/{stopped['id']}/cancel")
    stopped = site.member.wait(stopped)

    assert (failed["result"]["outcome"], shown(failed)) == ("failed", ["shown/chart.png"])
    assert (stopped["result"]["outcome"], shown(stopped)) == ("cancelled", ["shown/so-far.log"])


def test_a_write_run_has_no_outbox(site):
    steps = Write("t.md", "T\n"), DRAW, Say("Done.")
    run = site.member.run(plays(site, "write and plot", *steps), kind="write", topic="t")

    assert ([each["path"] for each in run["result"]["artifacts"]], shown(run)) == (["t.md"], [])
    assert "/srv/outbox" not in site.model.asked("write and plot")[0].text


def test_advisers_show_files(site):
    outcome = {"agreed": ["It is slow."], "disputed": [], "recommendation": "Add an index."}
    site.model.on("The discussion is over.", Answer(outcome))
    run = site.member.run(plays(site, "plot why", DRAW, Say("So.")), kind="consult", rounds=1)

    assert shown(run) == ["shown/chart.png"]


def test_after_a_crash_the_files_go_with_the_run_that_made_them(site):
    run = site.member.start(plays(site, "plot and crash", DRAW, Hang()), kind="chat")
    eventually(lambda: len(site.model.asked("plot and crash")) > 1)
    site.kill()
    site.start()
    run = site.member.wait(run)
    later = reply(site, run, plays(site, "after the crash", Run("true"), Say("Back.")))

    assert (run["result"]["outcome"], shown(run)) == ("crashed", ["shown/chart.png"])
    assert shown(later) == []
