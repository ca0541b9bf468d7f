"""Patches come from real git, so that its quoting and headers are the ones that are read."""

import html
import os
import re

import pytest

from agent_runtime.web import diffs
from tests.support.repos import git, write


@pytest.fixture
def parsed(tmp_path):
    def tree(files):
        write(tmp_path, files)
        git(tmp_path, "add", "-A")
        return git(tmp_path, "write-tree").strip()

    def parse(before, after):
        git(tmp_path, "init", "-q")
        output = tmp_path / ".git" / "patch"
        trees = tree(before), tree(after)
        git(tmp_path, "diff-tree", "-r", "-M", "--binary", f"--output={output}", *trees)
        return diffs.parse(output.read_bytes())

    return parse


def seen(line):
    return html.unescape(re.sub("<[^>]+>", "", str(line.html)))


def test_lines_keep_their_text_and_numbers_and_are_coloured(parsed):
    start = "".join(f"x{n} = {n}\n" for n in range(9))
    before, after = start + "-- a\nend\n", start + 'def f(): return "<b>"\n++ b\nend'
    (file,) = parsed({"a.py": before}, {"a.py": after}).files

    assert [(line.kind, line.old, line.new, seen(line)) for line in file.lines[3:]] == [
        ("same", 9, 9, "x8 = 8"),
        ("removed", 10, None, "-- a"),
        ("removed", 11, None, "end"),
        ("added", None, 10, 'def f(): return "<b>"'),
        ("added", None, 11, "++ b"),
        ("added", None, 12, "end"),
        ("note", None, None, "\\ No newline at end of file"),
    ]
    assert '<span class="k">def</span>' in file.lines[6].html
    assert (file.added, file.removed, file.cut) == (3, 2, False)


@pytest.mark.parametrize("name", ["a.py", "unknown.kind"])
def test_what_cannot_be_seen_is_spelled_out(parsed, name):
    content = "\ufeffa = 1 # \u202e한글\u3164\rb\u2028\r\n".encode() + b"\xff\n"
    (file,) = parsed({}, {name: content}).files

    assert [seen(line) for line in file.lines[1:]] == [
        "U+FEFFa = 1 # U+202E한글U+3164U+000DbU+2028␍",
        "0xFF",
    ]


def test_odd_names_and_binary_files(parsed):
    names = ["a b b.txt", 'quo"te\n.txt', "한글.md"]
    files = parsed({}, dict.fromkeys(names, "diff --git a/x b/x\n") | {"z.bin": b"\0\1"}).files

    assert [file.path for file in files] == sorted([*names, "z.bin"], key=os.fsencode)
    assert [(f.notes, f.lines) for f in files if f.path == "z.bin"] == [(["new", "binary"], [])]


@pytest.mark.parametrize("name", ["new name.py", 'quo"te\n.py'])
def test_a_rename_shows_both_names_and_deletions_come_first(parsed, name):
    text = "".join(f"x{n} = {n}\n" for n in range(20))
    before = {"a b.py": text, "same": "moved\n", "z": "gone\n"}
    after = dict.fromkeys(before) | {name: text + "y = 1\n", "to/same": "moved\n"}

    assert [(f.old_path, f.path, f.notes, f.added) for f in parsed(before, after).files] == [
        (None, "z", ["deleted"], 0),
        ("a b.py", name, ["renamed"], 1),
        ("same", "to/same", ["renamed"], 0),
    ]


def test_a_huge_change_is_bounded_and_says_so_with_true_totals(parsed):
    long = {f"b{n:03}.txt": "line\n" * 2000 for n in range(diffs.MAX_FILES + 9)}
    patch = parsed({}, {"a.js": "x" * 10**6, **long})

    assert (len(patch.files), patch.more_files) == (diffs.MAX_FILES, 10)
    assert patch.added == 2000 * len(long) + 1
    assert sum(len(file.lines) for file in patch.files) == diffs.MAX_LINES
    assert len(patch.files[0].lines[1].html) <= diffs.MAX_WIDTH
    assert all(file.cut for file in patch.files)
