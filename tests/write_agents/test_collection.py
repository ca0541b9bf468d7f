import hashlib
import os
import unicodedata

import pytest

from write_agents import File, Finding, collect, declare, media_type, publish, repair_prompt


@pytest.fixture
def staging(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.md").write_text("private")
    (tmp_path / "staging").mkdir()
    return tmp_path / "staging"


def write(path, content="text"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def collected(staging, *paths):
    return collect(declare("topic", paths), staging, 200)


def test_declared_files_are_kept_and_the_rest_is_listed(staging):
    write(staging / unicodedata.normalize("NFD", "문서/요약.md"), "hello")
    write(staging / "more/run.sh")
    write(staging / os.fsdecode(b"\xff\n.md"))
    write(staging / ".codex", "")
    write(staging / ".claude/settings.json")
    (staging / ".git").mkdir()
    (staging / "link").symlink_to("../outside")
    found = collected(staging, "문서/요약.md")
    assert found.files == (File("문서/요약.md", 5, hashlib.sha256(b"hello").hexdigest(), b"hello"),)
    assert not found.problems
    strays = {violation.path for violation in found.violations}
    assert strays == {".claude/settings.json", "link", "more/run.sh", r"\xff\n.md"}


def test_the_list_of_violations_is_bounded(staging):
    for number in range(150):
        write(staging / f"{number}.tmp")
    assert len(collected(staging, "a.md").violations) == 101


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, "missing"),
        (lambda path: path.symlink_to("../outside/a.md"), "a link"),
        (lambda path: path.hardlink_to(path.parent / "../outside/a.md"), "hard link"),
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "not a regular file"),
        (lambda path: write(path, "a" * 201), "too large"),
    ],
)
def test_an_unusable_file_is_a_problem_for_the_repair_turn(staging, make, reason):
    make(staging / "a.md")
    found = collected(staging, "a.md")
    assert found.files == found.violations == ()
    assert reason in repair_prompt(found.problems)


def test_a_linked_parent_is_not_followed(staging):
    (staging / "docs").symlink_to("../outside")
    assert collected(staging, "docs/a.md").problems == (Finding("docs/a.md", "docs is a link"),)


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("a.json", '\ufeff{"a": 1}', '{"a": 1,}'),
        ("a.json", "[1.5]", "[NaN]"),
        ("a.svg", '<svg xmlns="http://www.w3.org/2000/svg"/>', "<svg><g></svg>"),
        ("a.svg", '<?xml version="1.0" encoding="UTF-8"?><svg>한</svg>', "<html/>"),
        ("a.svg", "<!DOCTYPE svg><svg/>", '<!DOCTYPE svg [<!ENTITY a "b">]><svg>&a;</svg>'),
        ("a.csv", 'a,b\r\n"1,000",2\r\n\r\n', "a,b\n1,000,2\n"),
        ("a.csv", "a;b\n1,5;2\n", 'a,b\n"open,2\n'),
        ("a.html", "<p>hello", "# Markdown"),
        ("a.md", "# 제목", "제목".encode("cp949")),
        ("a.txt", "a", " \n"),
        ("a.txt", "a", "a\0"),
    ],
)
def test_content_must_fit_its_type(staging, path, good, bad):
    write(staging / path, good)
    assert not collected(staging, path).problems
    write(staging / path, bad)
    assert [problem.path for problem in collected(staging, path).problems] == [path]


def test_publishing_replaces_all_or_nothing(tmp_path):
    def file(path, content):
        return File(path, len(content), "", content)

    publish([file("a.md", b"0"), file("b.md/c.md", b"0")], tmp_path)
    publish([file("a.md", b"1")], tmp_path)
    for bad in ("b.md", "../escape.md"):
        with pytest.raises(OSError, match=bad):
            publish([file("a.md", b"2"), file(bad, b"2")], tmp_path)
    assert (tmp_path / "a.md").read_text() == "1"
    assert {path.name for path in tmp_path.rglob("*")} == {"a.md", "b.md", "c.md"}


def test_media_types():
    assert media_type("문서/A.MD") == "text/markdown; charset=utf-8"
    assert media_type("a.pdf") == "application/pdf"
    assert media_type("a.unheard") == "application/octet-stream"
