"""From a request to a commit that holds the work, and nothing that tools left behind."""

from zipfile import ZipFile

import pytest

from agent_runtime.workspace.lfs import Pointer
from tests.support.lfs import ATTRIBUTES, lfs_server, needs_git_lfs
from tests.support.repos import git, make_origin
from tests.support.runtime import installed
from tests.support.scripts import runs
from tests.workspace.test_submodules import LIB, pin

pytestmark = pytest.mark.scripted_engines


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = {"ignore": ["**/*.prof"], "workers": {"kms-api": {"reports": ["junit.xml"]}}}
    with installed(tmp_path_factory.mktemp("work"), project=project) as site:
        yield site


def landed(site, marker, command):
    result = site.lead.land(site.member.start(runs(site, marker, command)))
    paths = git(site.origin.path, "diff", "--name-only", "main", result["commit"]).split()
    return result, paths


def test_caches_and_reports_neither_land_nor_block(site):
    git(site.origin.path, "tag", "-am", "Release", "v1.2", "main")
    command = (
        "for cache in .pytest_cache ../.venv; do mkdir -p $cache/v;"
        " echo '*' > $cache/.gitignore; echo x > $cache/v/nodeids; done;"
        " touch ../junit.xml run.prof; echo 'FEE = 2' > app.py; git describe; git status -s"
    )
    result, paths = landed(site, "run the tests", command)
    assert paths == ["wallet-api/app.py"]
    assert result["summary"].endswith("v1.2\n M app.py")


@needs_git_lfs
def test_an_lfs_file_is_read_and_lands_as_a_pointer_with_its_object(site):
    with lfs_server() as server:
        files = {".gitattributes": ATTRIBUTES, ".lfsconfig": server.lfsconfig}
        untouched = {"wallet-api/other.bin": server.add(b"other\n")}
        site.origin.commit(files | untouched | {"wallet-api/rates.bin": server.add(b"old\n")})
        command = (
            "git cat-file --filters :wallet-api/rates.bin > rates.bin; echo new >> rates.bin;"
            " touch other.bin; cat other.bin; git status -s"
        )
        result, paths = landed(site, "add a rate", command)
    pointer = Pointer.to(b"old\nnew\n")
    assert paths == ["wallet-api/rates.bin"]
    assert result["summary"].endswith("other\n M rates.bin")
    assert site.origin.read(paths[0], result["commit"]) + "\n" == pointer.blob.decode()
    assert server.objects[pointer.oid] == b"old\nnew\n"


def test_a_submodule_is_read_and_an_edit_to_it_blocks(site):
    lib = make_origin(site.folder / "lib", {"rate.py": "RATE = 3\n"})
    site.origin.commit({"wallet-api/rates.bin": None, "wallet-api/other.bin": None})
    pin(site.origin, LIB, "../lib/origin.git", lib.head())
    _, paths = landed(site, "copy the rate", "cp lib/rate.py app.py")
    assert paths == ["wallet-api/app.py"]

    result = site.member.run(runs(site, "edit the library", "echo 4 > lib/rate.py"))["result"]
    assert result["outcome"] == "blocked"
    assert "undo the change to rate.py" in result["summary"]

    assert site.launch("backup", "backup.zip").wait(180) == 0
    with ZipFile(site.folder / "backup.zip") as backup:
        names = " ".join(backup.namelist())
    assert "/submodule-edits/" in names
    assert "/refs/kept/edits/" in names
