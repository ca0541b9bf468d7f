"""Uploads, and how they reach the agent."""

import base64
import gzip
import hashlib

import pytest

from agent_runtime.attachments.intake import MAX_BYTES
from agent_runtime.demo.model import Run, Say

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
