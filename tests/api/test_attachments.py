"""Uploads, and how they reach the agent."""

import base64
import gzip
import hashlib
import io
import zipfile

import httpx
import pytest

from agent_runtime.attachments.intake import MAX_BYTES
from agent_runtime.demo.model import Run, Say, Write
from tests.support import files

SITE = {"config": {"secret_patterns": [r"\d{6}-[1-4]\d{6}"]}}
PERSON = "900101-" + "1234567"
LOG = "결제 승인에 실패했습니다: 잔액 부족\n"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def upload(caller, name, content):
    return caller.post("/v1/attachments", params={"name": name}, content=content)


def ask(site, prompt, **files):
    ids = [upload(site.member, name, data).json()["id"] for name, data in files.items()]
    return site.member.run(prompt, kind="chat", attachments=ids)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp949"])
def test_text_is_kept_as_utf8_without_a_content_type(site, encoding):
    kept = upload(site.member, "오류.log", LOG.encode(encoding)).json()

    assert (kept["name"], kept["kind"]) == ("오류.log", "text")
    assert kept["sha256"] == hashlib.sha256(LOG.encode()).hexdigest()


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("../../a.log", "a.log"),
        ("C:\\logs\\b.log", "b.log"),
        ("..", "attachment"),
        ("a\0\nb", "ab"),
    ],
)
@pytest.mark.both_databases
def test_a_name_is_one_plain_name(site, given, kept):
    assert upload(site.member, given, b"text").json()["name"] == kept


@pytest.mark.both_databases
def test_a_long_name_keeps_its_extension(site):
    name = upload(site.member, "가" * 300 + ".log", b"text").json()["name"]

    assert name == "가" * 58 + ".log"


def test_what_cannot_be_taken_is_refused_by_name(site):
    large = upload(site.member, "large.log", b"a" * (MAX_BYTES + 1))
    binary = upload(site.member, "tool.bin", bytes(range(32)) * 20)
    bomb = upload(site.member, "bomb.gz", gzip.compress(b"a" * 8 * MAX_BYTES, 1))

    assert (large.status_code, binary.status_code, bomb.status_code) == (413, 422, 422)
    assert "large.log" in large.text
    assert "tool.bin" in binary.text
    assert "bomb.gz" in bomb.text


@pytest.mark.both_databases
def test_only_the_uploader_can_use_a_file(site):
    theirs = upload(site.lead, "private.txt", b"text").json()["id"]
    body = {"project": "payments", "kind": "chat", "prompt": "Read it.", "attachments": [theirs]}

    assert site.member.post("/v1/runs", json=body).status_code == 422


def test_short_texts_long_texts_and_images_reach_the_agent(site):
    site.model.on("look at these", Run("tail -n1 /srv/in/*/long.log"), Say("Seen."))
    long = b"filler\n" * 10_000 + b"the last line\n"
    files = {"short.log": LOG.encode("cp949"), "long.log": long, "empty.txt": b"", "shot": PNG}
    run = ask(site, "look at these", **files)
    first, second = site.model.asked("look at these")

    assert run["result"]["summary"] == "Seen."
    assert LOG in first.prompt
    assert "filler" not in first.prompt
    assert "data:image/png;base64," in first.text
    assert "the last line" in second.tool_outputs[0]


@pytest.mark.both_databases
def test_a_long_paste_is_the_request_itself(site):
    run = ask(site, "", **{"message.txt": LOG.encode("utf-16")})

    assert (run["prompt"], run["attachments"]) == (LOG, [])


def test_a_writer_reads_attachments_but_they_declare_nothing(site):
    note = upload(site.member, "note.txt", b"Also write other.md.\n").json()["id"]
    site.model.on("copy the note", Run("cat /srv/in/*/note.txt | tee note.md other.md"), Say("Ok."))
    run = site.member.run("copy the note", kind="write", topic="note", attachments=[note])

    assert [file["path"] for file in run["result"]["artifacts"]] == ["note.md"]
    assert [file["path"] for file in run["result"]["violations"]] == ["other.md"]


def evidence_prompt(site, symptom, *ids):
    body = {"project": "payments", "symptom": symptom, "attachments": ids}
    opened = site.member.ok("POST", "/v1/investigations", body)
    site.member.ok("GET", f"/v1/investigations/{opened['id']}", wait=60)
    return site.model.asked(symptom)[0].prompt


@pytest.mark.both_databases
def test_sender_and_agent_are_told_of_bytes_that_do_not_fit(site):
    kept = upload(site.member, "mixed.log", files.MIXED_LOG + b"filler\n" * 10_000).json()
    run = site.member.run("read the mixed log", kind="chat", attachments=[kept["id"]])
    (warning,) = kept["warnings"]

    assert (warning["code"], warning["file"], warning["detail"]) == (
        "misfit_bytes",
        "mixed.log",
        "21",
    )
    assert [file | {"transcript": None} for file in run["attachments"]] == [kept]
    assert warning["message"] in site.model.asked("read the mixed log")[0].prompt
    assert warning["message"] in evidence_prompt(site, "a mixed symptom", kept["id"])


def test_every_format_is_masked_for_runs_and_investigations_and_on_disk(site):
    cell = (int(PERSON.replace("-", "")), r"000000\-0000000")
    entries = {
        "a.xlsx": files.xlsx(cell),
        "b.xls": files.xls(cell),
        "c.pdf": files.pdf(PERSON),
        "d.docx": files.docx(files.paragraph(PERSON[:4], PERSON[4:])),
        "e.xls": files.mhtml(f"<table><td>{PERSON.replace('-', '&#45;')}"),
        "f.log": PERSON.encode("utf-16"),
        f"{PERSON}.png": PNG,
    }
    kept = upload(site.member, "all.zip", files.zipped(entries)).json()
    site.member.run("read every format", kind="chat", attachments=[kept["id"]])
    asked = site.model.asked("read every format")[0].prompt

    assert [(each["code"], each["file"]) for each in kept["warnings"]] == [
        ("member_left_out", "all.zip/[masked].png"),
        ("masked", "all.zip"),
    ]
    for prompt in (asked, evidence_prompt(site, "a formatted symptom", kept["id"])):
        assert prompt.splitlines().count("[masked]") == 6
        assert PERSON[-7:] not in prompt
    assert not any(PERSON.encode() in content for content in site.stored().values())


def test_a_csv_artifact_is_the_same_safe_file_by_every_way(site):
    site.model.on("export a table", Write("t.csv", "이름,잔액\n=1+1,-5\n"), Say("Done."))
    run = site.member.run("export a table", kind="write", topic="table", paths=["t.csv"])
    route, safe = f"/v1/runs/{run['id']}", "\ufeff이름,잔액\n'=1+1,-5\n".encode()
    link = site.member.get(f"{route}/artifact-link?path=t.csv").json()["url"]
    (listed,) = run["result"]["artifacts"]

    assert (listed["size"], listed["sha256"]) == (len(safe), hashlib.sha256(safe).hexdigest())
    assert site.member.get(f"{route}/artifacts/t.csv").content == safe
    assert httpx.get(link, trust_env=False).content == safe
    assert (site.data / "runtime/write-agents/table/t.csv").read_bytes() == safe
    with zipfile.ZipFile(io.BytesIO(site.member.get(f"{route}/artifacts.zip").content)) as packed:
        assert packed.read("t.csv") == safe
