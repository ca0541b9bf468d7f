"""From a declaration to downloads, through the API."""

import io
import threading
import unicodedata
import zipfile
from urllib.parse import quote

import httpx
import pytest
from pydantic import ValidationError

from agent_runtime.core.config import Config
from agent_runtime.demo.model import Call, Fail, Hold, Run, Say, Write
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

SITE = {
    "config": {
        "artifacts": {"max_bytes": 10_000},
        "writers": {
            "adr": {
                "description": "A decision record",
                "instructions": "Use the headings Context and Decision.",
                "engine": "claude",
                "topic": "decisions",
                "paths": ["adr.md"],
            }
        },
    }
}
SEE = Run("echo SEEN $(ls -R); cat *.md")


def start(site, prompt, *steps, **fields):
    site.model.on(prompt, *steps, Say("Done."))
    return site.member.start(prompt, **{"kind": "write", **fields})


def written(site, prompt, *steps, **fields):
    return site.member.wait(start(site, prompt, *steps, **fields))


def download(site, run, path, **headers):
    return site.member.get(f"/v1/runs/{run['id']}/artifacts/{quote(path)}", headers=headers)


def paths(entries):
    return [entry["path"] for entry in entries]


def seen(site, prompt):
    return site.model.asked(prompt)[-1].tool_outputs[0]


def shelf(site, topic):
    return site.data / "runtime" / "write-agents" / topic


@pytest.fixture(scope="module")
def report(site):
    return written(
        site,
        "보고서를 쓰고 extra.md 도 만들어 주세요",
        Run('echo "[$(ls)]"; cat /srv/ws/wallet-api/app.py; touch /srv/ws/x || echo REFUSED'),
        Write("요약/월간 보고.md", "# 12월\n"),
        Write("page.html", "<p>Hi</p><script>alert(1)</script>\n"),
        Write("extra.md", "Not declared.\n"),
        topic="월간 보고",
        paths=["요약/월간 보고.md", "page.html"],
    )


@pytest.mark.both_databases
def test_only_declared_files_are_delivered(site, report):
    result, first = report["result"], seen(site, "보고서를 쓰고")

    assert result["outcome"] == "succeeded", result["summary"]
    assert "[]" in first
    assert "FEE = " in first
    assert "REFUSED" in first
    assert paths(result["artifacts"]) == ["요약/월간 보고.md", "page.html"]
    assert paths(result["violations"]) == ["extra.md"]
    assert (shelf(site, "월간 보고") / "요약/월간 보고.md").read_text() == "# 12월\n"
    assert not (shelf(site, "월간 보고") / "extra.md").exists()
    assert download(site, report, "extra.md").status_code == 404


def test_a_download_has_its_type_name_etag_and_ranges(site, report):
    path = "요약/월간 보고.md"
    whole = download(site, report, unicodedata.normalize("NFD", path))
    etag = whole.headers["etag"]

    assert whole.text == "# 12월\n"
    assert whole.headers["content-type"] == "text/markdown; charset=utf-8"
    assert whole.headers["content-disposition"].endswith("utf-8''" + quote("월간 보고.md"))
    assert etag == f'"{report["result"]["artifacts"][0]["sha256"]}"'
    assert download(site, report, path, **{"If-None-Match": etag}).status_code == 304
    part = download(site, report, path, Range="bytes=2-3", **{"If-Range": etag})
    assert (part.status_code, part.text) == (206, "12")
    assert download(site, report, path, Range="bytes=900-").status_code == 416
    assert site.member.head(whole.url).headers["content-length"] == str(len(whole.content))


def test_a_page_cannot_run_script_on_our_origin(site, report):
    headers = download(site, report, "page.html").headers

    assert headers["content-disposition"].startswith("attachment")
    assert headers["content-security-policy"] == "sandbox; default-src 'none'"
    assert headers["x-content-type-options"] == "nosniff"


def test_the_zip_holds_every_file(site, report):
    packed = site.member.get(f"/v1/runs/{report['id']}/artifacts.zip")

    assert packed.headers["content-type"] == "application/zip"
    with zipfile.ZipFile(io.BytesIO(packed.content)) as archive:
        assert archive.namelist() == ["요약/월간 보고.md", "page.html"]
        assert archive.read("요약/월간 보고.md").decode() == "# 12월\n"


def test_a_signed_link_needs_no_token_and_gives_one_thing(site, report):
    route = f"/v1/runs/{report['id']}/artifact-link"
    url = site.member.get(route, params={"path": "요약/월간 보고.md"}).json()["url"]

    with httpx.Client(trust_env=False) as anyone:
        assert anyone.get(url).text == "# 12월\n"
        assert anyone.get(url.replace("/download/", "/download/x")).status_code == 403
        assert anyone.get(site.member.ok("GET", route)["url"]).content.startswith(b"PK")
    assert site.member.get(route, params={"path": "extra.md"}).status_code == 404


@pytest.mark.parametrize("route", ["artifacts/page.html", "artifacts.zip", "artifact-link"])
def test_other_projects_see_no_files(site, report, route):
    assert site.outsider.get(f"/v1/runs/{report['id']}/{route}").status_code == 404


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"topic": "t", "paths": ["ok.md", "../up.md"]}, "../up.md"),
        ({"topic": "t", "paths": ["run.sh"]}, "run.sh"),
        ({"topic": "t", "paths": ["a.md", "A.md"]}, "A.md"),
        ({"topic": "t", "paths": []}, "paths"),
        ({"topic": "a/b"}, "a/b"),
        ({"topic": "", "preset": "adr"}, "topic"),
        ({"paths": ["a.md"]}, "topic"),
        ({"topic": "t", "preset": "nobody"}, "nobody"),
    ],
)
def test_a_bad_declaration_is_refused_by_name_and_leaves_nothing(site, fields, named):
    before = len(site.member.items("/v1/conversations"))
    body = {"project": "payments", "kind": "write", "prompt": "never started", **fields}
    refusal = site.member.post("/v1/runs", json=body)

    assert refusal.status_code == 422
    assert named in refusal.json()["detail"]
    assert len(site.member.items("/v1/conversations")) == before


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_follow_ups_revise_and_add_while_old_downloads_stay(site):
    first = written(
        site, "draft the plan", Write("plan.md", "one\n"), Write("x.md", "x"), topic="plan"
    )
    here = {"conversation_id": first["conversation_id"]}
    second = written(site, "revise the plan", SEE, Run("echo two >> plan.md"), kind=None, **here)
    third = written(
        site, "add a table", Write("표.csv", "a,b\n1,2\n"), paths=["plan.md", "표.csv"], **here
    )

    assert "SEEN .: plan.md\none" in seen(site, "revise the plan")
    assert (second["kind"], second["result"]["violations"]) == ("write", [])
    assert '"표.csv"' in site.model.asked("add a table")[0].text
    assert paths(third["result"]["artifacts"]) == ["plan.md", "표.csv"]
    assert [download(site, run, "plan.md").text for run in (first, second, third)] == [
        "one\n",
        "one\ntwo\n",
        "one\ntwo\n",
    ]


@pytest.mark.both_databases
def test_two_runs_on_one_topic_keep_their_own_files(site):
    go = threading.Event()
    slow = start(site, "the slow writer", Write("same.md", "slow\n"), Hold(go), topic="same")
    eventually(lambda: len(site.model.asked("the slow writer")) > 1)
    quick = written(site, "the quick writer", SEE, Write("same.md", "quick\n"), topic="same")
    go.set()
    site.member.wait(slow)

    assert "slow" not in seen(site, "the quick writer")
    assert [download(site, run, "same.md").text for run in (quick, slow)] == ["quick\n", "slow\n"]
    assert (shelf(site, "same") / "same.md").read_text() == "slow\n"


def test_a_malformed_file_gets_a_repair(site):
    site.model.on('"data.json": it is not valid JSON', Write("data.json", "{}\n"), Say("Mended."))
    run = written(site, "export it", Write("data.json", "{oops\n"), topic="d", paths=["data.json"])

    assert (run["result"]["outcome"], run["result"]["violations"]) == ("succeeded", [])
    assert download(site, run, "data.json").json() == {}


def test_what_stays_unusable_fails_the_run_after_one_repair(site):
    spoil = Run("ln -s /srv/ws/wallet-api/app.py link.md; seq 9999 > big.md; echo ok > ok.md")
    declared = ["link.md", "big.md", "absent.md", "ok.md"]
    result = written(site, "spoil them", spoil, topic="spoilt", paths=declared)["result"]

    assert (result["outcome"], result["artifacts"]) == ("failed", [])
    assert paths(result["violations"]) == declared[:3]
    assert "absent.md: it is missing" in result["summary"]
    assert len(site.model.asked('"absent.md": it is missing')) == 1
    assert not shelf(site, "spoilt").exists()


def test_a_secret_blocks_every_file(site):
    key = "ghp_" + "Zq8Lw3Xv7Bn2Mk5Jh9Tg4Rd6Sy1Pc0Fa8Ue3"
    steps = Write("keys.md", f"Use\n{key}\n"), Write("fine.md", "Fine.\n")
    run = written(site, "list the keys", *steps, topic="keys", paths=["keys.md", "fine.md"])

    assert (run["result"]["outcome"], run["result"]["artifacts"]) == ("blocked", [])
    assert "line 2" in run["result"]["violations"][0]["reason"]
    assert key not in str(run)
    assert download(site, run, "fine.md").status_code == 404
    assert not shelf(site, "keys").exists()


def test_a_resumed_run_goes_on_from_its_drafts(site):
    broken = written(site, "write at length", Write("long.md", "half\n"), Fail(400), topic="long")
    site.model.on("write at length", Run("echo rest >> long.md"), Say("Done."))
    resumed = site.member.wait(site.member.ok("POST", f"/v1/runs/{broken['id']}/resume"))

    assert broken["result"]["outcome"] == "failed"
    assert download(site, resumed, "long.md").text == "half\nrest\n"


@pytest.mark.real_engines
def test_a_preset_gives_topic_paths_instructions_and_engine(site):
    steps = Run("cat /srv/ws/wallet-api/app.py"), Write("adr.md", "# Context\n")
    first = written(site, "record the decision", *steps, preset="adr")
    here = {"conversation_id": first["conversation_id"]}
    second = written(site, "decide more", Run("echo more >> adr.md"), **here)

    assert "FEE = " in seen(site, "record the decision")
    assert (second["result"]["outcome"], second["result"]["violations"]) == ("succeeded", [])
    assert (shelf(site, "decisions") / "adr.md").read_text() == "# Context\nmore\n"
    asked = site.model.asked("decide more")[0]
    assert "Use the headings Context and Decision." in asked.text
    assert asked.model.startswith("claude")
    assert [preset["name"] for preset in site.member.items("/v1/writers")] == ["adr"]
    assert site.outsider.items("/v1/writers") == []


def test_the_lead_can_request_a_document(site):
    site.model.on("Describe the wallet.", Write("guide.md", "# Wallet\n"), Say("Written."))
    request = Call("request_document", {"topic": "guide", "task": "Describe the wallet."})
    lead = written(site, "we need a guide", request, kind=None)
    (child,) = site.member.items("/v1/runs", parent_id=lead["id"], kind="write")

    assert paths(site.member.result(child)["artifacts"]) == ["guide.md"]
    assert download(site, child, "guide.md").text == "# Wallet\n"


def test_a_file_cannot_take_the_place_of_an_earlier_folder(site):
    written(site, "nest it", Write("a.md/b.md", "B\n"), topic="nest", paths=["a.md/b.md"])
    run = written(site, "flatten it", Write("a.md", "A\n"), topic="nest", paths=["a.md"])

    assert (run["result"]["code"], run["result"]["artifacts"]) == ("path_taken", [])
    assert (shelf(site, "nest") / "a.md/b.md").read_text() == "B\n"


def test_extensions_and_the_life_of_a_link_are_settings(install):
    site = install(config={"artifacts": {"extensions": ["yaml"]}, "limits": {"link_seconds": 1e-6}})
    run = written(
        site, "describe the api", Write("api.yaml", "a: 1\n"), topic="t", paths=["api.yaml"]
    )
    url = site.member.ok("GET", f"/v1/runs/{run['id']}/artifact-link")["url"]
    usual = {"project": "payments", "kind": "write", "prompt": "x", "topic": "t", "paths": ["a.md"]}

    assert download(site, run, "api.yaml").text == "a: 1\n"
    assert httpx.get(url, trust_env=False).json()["code"] == "expired_link"
    assert site.member.post("/v1/runs", json=usual).status_code == 422


@pytest.mark.parametrize(
    "preset", [{"paths": ["../a.md"]}, {"paths": ["README"]}, {"topic": "a/b"}]
)
def test_a_preset_that_could_never_run_is_refused_with_the_config(preset):
    with pytest.raises(ValidationError, match=r"writers\.bad"):
        Config.model_validate({"writers": {"bad": preset}})
