import unicodedata
from pathlib import PurePosixPath

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from write_agents import DEFAULT_EXTENSIONS, DeclarationError, declare, instructions


def nfd(text):
    return unicodedata.normalize("NFD", text)


def test_the_default_is_one_markdown_file_named_after_the_topic():
    assert declare(nfd("릴리스 노트"), None).paths == ("릴리스 노트.md",)


def test_korean_spaces_and_subfolders_reach_the_prompt():
    paths = ("보고서/1분기 요약.MD", "data/a.b.json")
    declaration = declare("v1.2", [nfd(path) for path in paths])
    assert declaration.paths == paths
    assert all(path in instructions(declaration) for path in paths)


def test_extensions_are_configurable():
    assert declare("t", ["a.yaml"], [".YAML"]).paths == ("a.yaml",)
    with pytest.raises(DeclarationError, match="extensions: yaml"):
        declare("t", None, ["yaml"])


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["/etc/a.md"], "absolute"),
        (["C:/a.md"], "absolute"),
        (["a/../b.md"], r"'\.\.' as a name"),
        (["a//b.md"], "empty"),
        ([""], "empty"),
        (["a\\b.md"], "backslash"),
        (["a\n.md"], "000A"),
        (["a\u202e.md"], "202E"),
        (["\u3164.md"], "3164"),
        (["\ud800.md"], "D800"),
        ([".git/a.md"], "hidden"),
        (["a /b.md"], "space"),
        (["NUL.txt"], "reserves"),
        (["가" * 85 + ".md"], "255 bytes"),
        (["a/" * 300 + "a.md"], "512 bytes"),
        (["a.md.sh"], "extensions"),
        (["a.md", "A.MD"], "duplicate of 'a.md'"),
        (["한.md", nfd("한.md")], "duplicate"),
        (["a.md/b.md", "A.md"], "file and a folder"),
        ([f"{n}.md" for n in range(51)], "50 paths"),
    ],
)
def test_a_bad_path_is_named_with_its_cause(paths, cause):
    with pytest.raises(DeclarationError, match=cause) as caught:
        declare("topic", paths)
    assert caught.value.entry == paths[-1]
    assert repr(paths[-1][:20])[1:-1].encode() in str(caught.value).encode()


@pytest.mark.parametrize("topic", ["", " ", "..", "a/b", "a\\b", "a\0", ".git", "가" * 67])
def test_a_bad_topic(topic):
    with pytest.raises(DeclarationError, match="The topic"):
        declare(topic, ["a.md"])


def test_an_empty_list_declares_nothing():
    with pytest.raises(DeclarationError, match="at least one"):
        declare("topic", [])


PIECES = st.sampled_from(["a", "A", "한", nfd("한"), "/", "..", ".", " ", "\\", "a.md/", "a/"])
NAMES = st.lists(PIECES | st.text(max_size=2), min_size=1, max_size=3).map("".join)


@seed(4)
@settings(max_examples=500, deadline=None, database=None)
@given(NAMES, st.lists(NAMES.map("{}.md".format), min_size=1, max_size=3))
def test_whatever_is_accepted_stays_in_its_folder_and_is_distinct(topic, paths):
    try:
        declaration = declare(topic, paths)
    except DeclarationError:
        return
    for path in declaration.paths:
        full = PurePosixPath("/root", declaration.topic, path)
        assert full.parts[2:] == (declaration.topic, *path.split("/"))
        assert ".." not in full.parts
        assert full.suffix[1:] in DEFAULT_EXTENSIONS
    assert len({nfd(path).casefold() for path in declaration.paths}) == len(paths)
    assert declare(declaration.topic, declaration.paths) == declaration
