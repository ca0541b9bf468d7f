"""Patches come from real git, so that its quoting and headers are the ones that are read."""

import asyncio
import html
import os
import random
import re

import pytest

from agent_runtime.web import changed_words, diffs, file_names
from agent_runtime.workspace import generated
from agent_runtime.workspace.git import Git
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
        parse.patch = patch = output.read_bytes()
        files = diffs.files_of(patch)
        names = [name for file in files for name in file.names]
        declared = asyncio.run(generated.declared(Git(tmp_path / ".git"), trees[0], names))
        return diffs.page(patch, files, declared)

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
    assert (file.added, file.removed, file.rest) == (3, 2, None)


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


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        (None, "a/b/c.py", ("a/b/", "", "", "c.py")),
        ("a/src/t/c.py", "a/test/t/c.py", ("a/", "src", "test", "/t/c.py")),
        ("a/c.py", "a/a/c.py", ("a/", "c.py", "a/c.py", "")),
        ("b.py", "c.py", ("", "b.py", "c.py", "")),
    ],
)
def test_a_rename_names_what_both_paths_share_once(old, new, parts):
    assert file_names.parts(new, old) == parts


def test_a_huge_change_is_bounded_and_says_so_with_true_totals(parsed):
    long = {f"b{n:03}.txt": "line\n" * 2000 for n in range(diffs.MAX_FILES + 9)}
    patch = parsed({}, {"a.js": "x" * 10**6, **long})

    assert (len(patch.files), patch.more_files) == (diffs.MAX_FILES, 10)
    assert patch.added == 2000 * len(long) + 1
    assert [len(file.lines) for file in patch.files[:5]] == [4, 1500, 1500, 1500, 0]
    assert len(patch.files[0].lines[1].html) <= diffs.MAX_WIDTH
    assert [file.rest for file in patch.files[: patch.drawn]] == [4, 1500, 1500, 1500]
    last = diffs.page(parsed.patch, diffs.files_of(parsed.patch), {}, diffs.MAX_FILES + 6)
    assert ([f.path for f in last.files], last.drawn, last.more_files) == (list(long)[-4:], 4, 0)


def test_a_files_own_pages_hold_all_of_it(parsed):
    content = "가x" * 400_000 + "\n" + "".join(f"{n}\n" for n in range(2, 7000))
    (file,) = parsed({}, {"a.unknown": content}).files
    lines, start = [], 0
    while start is not None:
        (shown,) = diffs.page_of_file(parsed.patch, file, start).files
        lines, start = [*lines, *shown.lines], shown.rest

    assert "".join("\n" * (not n.continued) + seen(n) for n in lines[1:]) == "\n" + content[:-1]
    assert [line.new for line in lines[1:] if not line.continued] == list(range(1, 7000))


def marked(line):
    return re.sub("<[^>]+>", "", re.sub("</?(ins|del)>", "|", str(line.html)))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("fee = rate(1)", "fee = rate(25)", ["fee = rate(|1|)", "fee = rate(|25|)"]),
        (
            "# fee를 먼저 원화로 계산합니다",
            "# fee는 먼저 원화로 계산됩니다",
            ["# fee|를| 먼저 원화로 |계산합니다|", "# fee|는| 먼저 원화로 |계산됩니다|"],
        ),
        (
            "total = price + tax",
            "import os\ntotal = price + tax + tip",
            ["total = price + tax", "import os", "total = price + tax| + tip|"],
        ),
        ("end = 1\r", "end = 1", ["end = 1|␍|", "end = 1"]),
        ("return total", "pass", ["return total", "pass"]),
    ],
)
def test_changed_words_are_marked(parsed, before, after, expected):
    (file,) = parsed({"a.py": f"{before}\n"}, {"a.py": f"{after}\n"}).files

    assert [marked(line) for line in file.lines[1:]] == expected


def test_marks_and_colours_together_lose_no_character(parsed):
    rng = random.Random(18)
    words = ["def ", '"', "'", "<b>", "&", "수수료", "를", " ", "\t", "1", "x", "#", "(", "😀", "é"]
    old = [rng.choices(words, k=rng.randrange(30)) for _ in range(300)]
    new = [[w if rng.random() < 0.85 else rng.choice(words) for w in line] for line in old]
    before, after = ([f"{''.join(line)}" for line in side] for side in (old, new))
    (file,) = parsed(*({"a.py": "\n".join(side) + "\n"} for side in (before, after))).files

    assert all(seen(line) == before[line.old - 1] for line in file.lines if line.old)
    assert all(seen(line) == after[line.new - 1] for line in file.lines if line.new)
    assert sum("<ins><span" in line.html for line in file.lines) > 20


def test_no_word_is_marked_once_the_time_is_up():
    assert changed_words.find(["fee = 1"], ["fee = 2"], deadline=0) == ([[]], [[]])


def test_files_are_folded_by_the_bases_attributes_and_never_by_the_changes(parsed):
    text = "".join(f"x{n} = {n}\n" for n in range(20))
    rules = "dist/** linguist-generated\nread.lock -linguist-generated\n"
    before = {".gitattributes": rules, "web/.gitattributes": "*.pb.ts linguist-generated=true\n"}
    after = {
        ".gitattributes": rules + "mine.py linguist-generated\n",
        "src.py": None,
        "dist/moved.py": text + "y = 1\n",
        "app.min.js": "x;" * 500,
        "notes.md": "word " * 500,
        "long.py": "y\n" * 401,
    } | dict.fromkeys(["mine.py", "dist/a.js", "web/a.pb.ts", "pnpm-lock.yaml", "read.lock"], "1\n")

    files = parsed(before | {"src.py": text}, after).files

    assert {file.path: file.folded for file in files if file.folded} == {
        "dist/a.js": "generated",
        "web/a.pb.ts": "generated",
        "pnpm-lock.yaml": "lockfile",
        "app.min.js": "minified",
        "long.py": "long",
    }
    assert all(file.lines for file in files)
