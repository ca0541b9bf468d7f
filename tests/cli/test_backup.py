import json
from zipfile import ZipFile

import pytest
from sqlalchemy import inspect

from agent_runtime.cli.tables import DECLARED
from agent_runtime.core import drift, migrate
from agent_runtime.demo.model import Say
from tests.conftest import database_on
from tests.support import databases
from tests.support.commands import simdeong
from tests.support.databases import plain_engine
from tests.support.scripts import edits, plays, reply, sessions

OTHER = "mysql" if databases.SERVER else "sqlite"


def contents(url):
    with plain_engine(url).connect() as conn:
        tables = (table for each in DECLARED for table in each.tables.values())
        return {t.name: conn.execute(t.select().order_by(*t.primary_key)).all() for t in tables}


def installation(folder, url):
    folder.mkdir(exist_ok=True)
    (folder / "simdeong.toml").write_text(f"database_url = {json.dumps(url)}")
    return folder


def test_a_pending_approval_lands_after_a_move_to_another_database_and_back(install, tmp_path):
    site, first, second = install(), tmp_path / "first.zip", tmp_path / "second.zip"
    run = site.member.run(edits(site, "수수료를 올려 주세요 🙏"))
    approval, (session,) = site.member.pending(run), sessions(site, run)
    transcript = site.member.get(f"/v1/runs/{run['id']}/transcript").text
    (site.data / "engines").mkdir()
    (site.data / "engines" / "auth.json").write_text("{}")

    assert simdeong(site.folder, {}, "backup", first)[0] == 0
    site.stop()
    assert first.stat().st_mode & 0o777 == 0o600
    with ZipFile(first) as archive:
        names = " ".join(archive.namelist())
    assert not any(each in names for each in ("files/checkouts", "auth.json", "bot.token"))

    with database_on(OTHER, tmp_path / "between") as url:
        between = installation(tmp_path / "between", url)
        assert simdeong(between, {}, "restore", first)[0] == 0
        assert contents(url) == contents(site.database_url)
        assert simdeong(between, {}, "backup", second)[0] == 0

    site.data.rename(tmp_path / "gone")
    site.configure({"data_dir": "moved"})
    site.data = site.folder / "moved"
    assert simdeong(site.folder, {}, "restore", second)[0] == 0
    site.start()

    assert site.member.get(f"/v1/runs/{run['id']}/transcript").text == transcript
    commit = site.lead.land(run)["commit"]
    assert site.origin.head(commit + "^{tree}") == approval["binding"]
    assert reply(site, run, plays(site, "and now", Say("Fine.")))["result"]["summary"] == "Fine."
    assert [each["id"] for each in sessions(site, run)] == [session["id"]]


@pytest.fixture(scope="module")
def old_backup(tmp_path_factory):
    """Of the first schema, with one event and one blob."""
    folder = tmp_path_factory.mktemp("old")
    (folder / "data/runtime/blobs").mkdir(parents=True)
    (folder / "data/runtime/blobs/one").write_text("kept")
    with plain_engine(url := f"sqlite:///{folder}/data/simdeong.db").connect() as conn:
        migrate.upgrade(conn, to="0001")
        conn.exec_driver_sql("INSERT INTO events VALUES (41, 0, 'old', 'p', NULL, NULL, '{}')")
        conn.commit()
    assert simdeong(installation(folder, url), {}, "backup", "old.zip")[0] == 0
    assert "--force" in simdeong(folder, {}, "backup", "old.zip")[1]
    return folder / "old.zip"


def test_an_older_backup_is_migrated_and_never_restored_twice(old_backup, database_url, tmp_path):
    assert simdeong(installation(tmp_path, database_url), {}, "restore", old_backup)[0] == 0
    with plain_engine(database_url).connect() as conn:
        assert drift.differences(conn, DECLARED) == []
    restored = contents(database_url)
    assert [row.id for row in restored["events"]] == [41]

    assert "runtime is not empty" in simdeong(tmp_path, {}, "restore", old_backup)[1]
    assert (tmp_path / "data/runtime/blobs/one").read_text() == "kept"
    other = installation(tmp_path / "other", database_url)
    assert "database is not empty" in simdeong(other, {}, "restore", old_backup)[1]
    assert contents(database_url) == restored
    assert not (other / "data").exists()


def rewritten(source, target, name, change):
    with ZipFile(source) as old, ZipFile(target, "w") as new:
        for each in old.namelist():
            if (content := change(old.read(each)) if each == name else old.read(each)) is not None:
                new.writestr(each, content)


def test_a_damaged_or_newer_backup_changes_nothing(old_backup, database_url, tmp_path):
    bad = installation(tmp_path, database_url) / "bad.zip"

    def refused(why):
        status, said = simdeong(tmp_path, {}, "restore", bad)
        assert (status, why in said) == (2, True), said
        assert not (tmp_path / "data").exists()
        if database_url.startswith("mysql"):
            assert inspect(plain_engine(database_url)).get_table_names() == []

    refused("No such file")
    bad.write_bytes(old_backup.read_bytes()[:-200])
    refused("damaged")
    rewritten(old_backup, bad, "", None)
    bad.write_bytes(bad.read_bytes().replace(b"kept", b"kepi"))
    refused("checksum")
    rewritten(old_backup, bad, "files/blobs/one", lambda _: None)
    refused("files are missing")
    rewritten(old_backup, bad, "manifest.json", lambda text: text.replace(b'"0001"', b'"9999"'))
    refused("newer Simdeong")
    rewritten(old_backup, bad, "tables/events.ndjson", lambda text: text.replace(b'"old"', b"null"))
    refused("refused the backup's rows")
