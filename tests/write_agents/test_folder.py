"""A folder that is declared as a whole obeys the rules of declared files."""

import os
import unicodedata

from agent_runtime.core.sentences import catalog
from write_agents import collect_folder
from write_agents.faults import WORDING

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def collected(folder, most=8):
    return collect_folder(folder, ["png", "jpg", "csv", "log"], most, 100)


def refusals(found):
    return {each.path: each.fault.code for each in (*found.violations, *found.problems)}


def test_each_file_is_judged_by_itself(tmp_path):
    (tmp_path / "private.log").write_text("private")
    (folder := tmp_path / "out").mkdir()
    (folder / unicodedata.normalize("NFD", "화면")).mkdir()
    contents = {
        unicodedata.normalize("NFD", "화면/결제.png"): PNG,
        "A.log": b"one",
        "a.log": b"two",
        "sums.csv": b"a\n=1+1\n",
        "text.png": b"not an image",
        "png.jpg": PNG,
        "binary.log": PNG,
        "big.log": b"a" * 101,
        "run.sh": b"true",
        ".hidden.log": b"a",
        os.fsdecode(b"\xff.log"): b"a",
        ".git": b"",
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    (folder / "link.log").symlink_to("../private.log")
    (folder / "hard.log").hardlink_to(tmp_path / "private.log")
    (folder / "up").symlink_to("..")
    os.mkfifo(folder / "pipe.log")
    found = collected(folder)

    assert {file.path: file.content for file in found.files} == {
        "A.log": b"one",
        "sums.csv": b"\xef\xbb\xbfa\n'=1+1\n",
        "화면/결제.png": PNG,
    }
    assert refusals(found) == {
        "a.log": "duplicate",
        "text.png": "not_image",
        "png.jpg": "not_image",
        "binary.log": "not_utf8",
        "big.log": "too_large",
        "run.sh": "extension",
        ".hidden.log": "hidden",
        r"\xff.log": "invisible",
        "link.log": "link",
        "hard.log": "hard_link",
        "up": "extension",
        "pipe.log": "irregular",
    }


def test_the_files_and_the_refusals_are_bounded(tmp_path):
    for number in range(150):
        (tmp_path / f"{number:03}.log").write_text("a")
    found = collected(tmp_path, most=2)

    assert [file.path for file in found.files] == ["000.log", "001.log"]
    assert list(refusals(found).values()) == ["too_many"] * 98 + ["more_files"]


def test_the_runtime_words_every_fault_as_this_package_does():
    prefix = "artifact.fault."
    worded = {c.removeprefix(prefix): w.en for c, w in catalog().items() if c.startswith(prefix)}

    assert worded == WORDING
