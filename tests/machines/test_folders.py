"""A folder's copy, where the other host is wrong or the folder is in a poor state."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from agent_runtime.core.errors import Invalid
from agent_runtime.machines.remote import folders
from agent_runtime.machines.remote.folders import Entry
from tests.support.repos import Link, write


@dataclass
class Reading:
    folder: Path
    asked: list = field(default_factory=list)

    async def read(self, entry, start):
        self.asked.append(entry.path)
        return folders.read(self.folder, entry, start)


@pytest.fixture
def here(tmp_path):
    write(tmp_path, {"here/kept.txt": "kept", "outside/mine.txt": "mine"})
    return tmp_path / "here"


@pytest.fixture
def there(tmp_path):
    write(tmp_path, {"there/kept.txt": "kept"})
    return Reading(tmp_path / "there")


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_text() for p in folder.rglob("*")}


async def test_only_what_differs_is_read_and_in_parts(here, there):
    large = "x" * (2**20 + 1)
    write(here, {"a/was a folder": "x", "b": "was a file", "locked/deep/old": "x", "c": "old"})
    (here / "locked").chmod(0o500)
    write(there.folder, {"a": "file", "b/inside": "folder", "c": "new", "large": large})
    await folders.fill(here, folders.listed(there.folder), there)
    assert contents(here) == contents(there.folder)
    assert sorted(there.asked) == ["a", "b/inside", "c", "large", "large"]


async def test_a_data_directory_may_be_behind_a_link(here, there, tmp_path):
    write(tmp_path, {"data": Link(tmp_path), "there/new.txt": "new"})
    linked = Reading(tmp_path / "data/there")
    await folders.fill(tmp_path / "data/here", folders.listed(linked.folder), linked)
    assert contents(here) == {"kept.txt": "kept", "new.txt": "new"}


@pytest.mark.parametrize(
    "path", ["../outside/mine.txt", "{outside}/mine.txt", "a/../../x", "", "a\0", "a/" * 99 + "a"]
)
async def test_a_path_outside_the_folder_is_refused_before_anything_changes(here, there, path):
    outside = here.with_name("outside")
    entry = Entry(path.format(outside=outside), "link")
    with pytest.raises(Invalid, match="no path inside"):
        await folders.fill(here, [entry], there)
    with pytest.raises(Invalid, match="no path inside"):
        folders.read(here, entry, 0)
    assert contents(here) | contents(outside) == {"kept.txt": "kept", "mine.txt": "mine"}


async def test_no_link_is_followed(here, there):
    outside = here.with_name("outside")
    write(here, {"way": Link(outside)})
    write(there.folder, {"way/mine.txt": "theirs"})
    assert folders.read(here, Entry("way/mine.txt", "file", 4), 0) == b""
    entries = folders.listed(there.folder)
    with pytest.raises(Invalid, match="way is no path inside"):
        await folders.fill(here, [Entry("way", "link"), *entries], there)
    await folders.fill(here, entries, there)
    assert (contents(here), contents(outside)) == (contents(there.folder), {"mine.txt": "mine"})


@pytest.mark.parametrize("now", ["", "shor", "other text", "longer than it was"])
async def test_a_file_that_is_not_as_listed_is_left_out(here, there, now):
    write(there.folder, {"a.txt": now})
    entry = Entry("a.txt", "file", 10, hashlib.sha256(b"as it was\n").hexdigest())
    await folders.fill(here, [entry], there)
    assert contents(here) == {}
