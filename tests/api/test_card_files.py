"""The files of a card, one at a time."""

from types import SimpleNamespace

from agent_runtime.core.config import Config
from agent_runtime.core.secrets import MASK, Secrets
from agent_runtime.demo.model import Run
from agent_runtime.execution import changed_files
from agent_runtime.workspace import lfs, trees
from agent_runtime.workspace.git import Git
from tests.support.repos import MONOREPO, git
from tests.support.scripts import plays, reply

OWN = "dummy-model-key-for-tests"
SITE = {
    "config": {"limits": {"change_bytes": 50_000}},
    "files": {
        **MONOREPO,
        "wallet-api/old.py": "".join(f"x{n} = {n}\n" for n in range(20)),
        "wallet-api/own.txt": f"{OWN}\n".encode() + b"\xff\r\n",
        "wallet-api/own.bin": OWN.encode("utf-16"),
        "wallet-api/huge.txt": "x\n" * 30_000,
        "wallet-api/was-file": "a file\n",
    },
}


def test_each_side_of_a_card_gives_its_own_bytes_and_nothing_else(site):
    work = (
        "mv old.py '새 [이름]*.py'; rm own.txt own.bin huge.txt was-file; mkdir was-file;"
        "echo 1 > was-file/in; echo 'FEE = 7' > app.py; ln -s app.py link; echo once > brief.js"
    )
    run = site.member.start(plays(site, "first go", Run(work)))
    first = site.member.pending(run)
    again = plays(site, "second go", Run("echo 'FEE = 8' > app.py; rm brief.js"))
    second = site.member.pending(reply(site, run, again))

    def get(card, name, side, caller=site.member):
        return caller.get(f"/v1/approvals/{card['id']}/files/wallet-api/{name}?side={side}")

    old = SITE["files"]["wallet-api/old.py"].encode()
    for card, name, side, content in (
        (first, "app.py", "after", b"FEE = 7\n"),
        (second, "app.py", "after", b"FEE = 8\n"),
        (second, "app.py", "previous", b"FEE = 7\n"),
        (second, "app.py", "before", MONOREPO["wallet-api/app.py"].encode()),
        (second, "brief.js", "previous", b"once\n"),
        (second, "old.py", "before", old),
        (second, "새 [이름]*.py", "after", old),
        (second, "link", "after", b"app.py"),
        (second, "was-file", "before", b"a file\n"),
        (second, "own.txt", "before", MASK.encode() + b"\n\xff\r\n"),
    ):
        response = get(card, name, side)
        assert response.content == content
        assert response.headers["content-type"] == "application/octet-stream"
        assert response.headers["content-disposition"].startswith("attachment")
        assert response.headers["content-security-policy"].startswith("sandbox")
    for card, name, side, status, cause in (
        (first, "app.py", "previous", 404, "no earlier revision"),
        (second, "old.py", "after", 404, "no file"),
        (second, "was-file", "after", 404, "no file"),
        (second, "%2E%2E/README.md", "after", 404, "does not touch"),
        (second, "%00", "after", 404, "does not touch"),
        (second, "huge.txt", "before", 413, "60000 bytes"),
        (second, "own.bin", "before", 409, "own secrets"),
        (second, "app.py", "left", 422, "side"),
    ):
        response = get(card, name, side)
        assert (response.status_code, cause in response.text) == (status, True), response.text
    untouched = next(path for path in MONOREPO if not path.startswith("wallet-api/"))
    assert site.member.get(f"/v1/approvals/{second['id']}/files/{untouched}").status_code == 404
    assert get(second, "app.py", "after", site.outsider).status_code == 404


async def test_a_submodule_gives_its_commit_and_an_lfs_file_its_content_if_that_is_kept(tmp_path):
    git(tmp_path, "init", "-q", "--bare")
    plumbing, commit, elsewhere = Git(tmp_path), "1" * 40, lfs.Pointer.to(b"elsewhere").blob
    store = lfs.Store(plumbing, plumbing, None)
    with trees.Draft(trees.EMPTY_TREE) as draft:
        draft.put(trees.Entry("vendor", trees.SUBMODULE, commit))
        draft.add("kept.bin", trees.FILE, store.add(b"\0content"))
        draft.add("other.bin", trees.FILE, elsewhere)
        tree = await draft.write(plumbing)
    repository = SimpleNamespace(
        git=plumbing, lfs=store, tree_of=lambda name: plumbing.text("rev-parse", name)
    )
    runtime = SimpleNamespace(config=Config.model_validate({}), secrets=Secrets())

    assert [
        await changed_files.read(runtime, repository, tree, path)
        for path in ("vendor", "kept.bin", "other.bin")
    ] == [f"{commit}\n".encode(), b"\0content", elsewhere]
