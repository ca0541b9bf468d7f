"""`python -m tests.releases.pin NAME` keeps what the running code offers and stores, in NAME/."""

import json
import lzma
import re
import shutil
import sys
import tarfile
from zipfile import ZipFile

from tests.releases import stories, team_stories
from tests.releases.pinned import HERE, MADE_IN, ON_FORGE, answer
from tests.releases.surface import surface
from tests.support.github import github
from tests.support.runtime import installed

_OF_A_BUSY_RUN = ("id", "conversation_id", "kind", "prompt", "options", "attachments", "requester")


def pin(target):
    with github() as hub, installed(MADE_IN, started=False, **stories.SITE) as site:
        site.hub, hub.origin = hub, site.origin
        site.configure({"projects": {name: {"github": hub.settings} for name in ON_FORGE}})
        site.start()
        openapi = site.member.ok("GET", "/openapi.json")
        ids = stories.play(site)
        export = site.member.get(f"/v1/investigations/{ids['investigation']}/export")
        (MADE_IN / "export.zip").write_bytes(export.content)
        record = {
            "ids": ids,
            "config": site.config,
            "token": site.member.token,
            "link": site.member.ok("GET", f"/v1/runs/{ids['land']}/link")["url"],
            "answers": _answers(site, ids),
            "events": stories.events(site),
            "deliveries": stories.deliveries(site),
            "forge": team_stories.on_forge(hub),
        }
        assert site.member.ok("GET", f"/v1/schedules/{ids['due schedule']}")["state"] == "active"
        site.kill()
        shutil.rmtree(site.origin.path / "hooks")
        _drop_what_names_this_machine(site)
        site.cli("backup", "deflated.zip").check_returncode()
    # The same entries, but not compressed one by one, which would make the fixture 4 times as big.
    with ZipFile(MADE_IN / "deflated.zip") as made, ZipFile(MADE_IN / "backup.zip", "w") as backup:
        for name in made.namelist():
            backup.writestr(name, made.read(name))
    (MADE_IN / "record.json").write_text(json.dumps(record))

    target.mkdir(exist_ok=True)
    for name, document in {"openapi": openapi, "surface": surface()}.items():
        (target / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(document).encode()))
    with tarfile.open(target / "stored.tar.xz", "w:xz") as archive:
        for name in ("record.json", "data", "origin.git", "export.zip", "backup.zip"):
            archive.add(MADE_IN / name, name, filter=_anonymous)


def _answers(site, ids):
    """What the API says, by path, without what changes once the runtime starts again."""
    found = {}

    def keep(path):
        if (said := answer(site.admin, path)) is not None:
            found[path] = said

    runs = stories.runs(site)
    asking = {
        each["run_id"] for each in site.admin.items("/v1/questions") if each["kind"] == "agent"
    }
    asking |= {
        each["run_id"]
        for each in site.admin.items("/v1/approvals", state="pending")
        if each["kind"] in ("command", "host")
    }
    busy = [run for run in runs if run["state"] in ("queued", "running") or run["id"] in asking]
    changing = {run["conversation_id"] for run in busy}
    for run in runs:
        path = f"runs/{run['id']}"
        if run in busy:
            found[path] = {key: run[key] for key in _OF_A_BUSY_RUN}
            continue
        kept = (*(run["result"] or {}).get("artifacts", ()), *run["shown_files"])
        files = [f"/artifacts/{each['path']}" for each in kept]
        for part in ("", "/diff", "/transcript", "/receipt", "/change", *files):
            keep(path + part)
        keep(f"questions?run_id={run['id']}")
    for each in site.admin.items("/v1/approvals", limit=200):
        if each["run_id"] not in asking:
            keep(f"approvals/{each['id']}")
            keep(f"approvals/{each['id']}/since-last")
    for each in site.admin.items("/v1/conversations", limit=200):
        keep(f"conversations/{each['id']}/snapshots")
        if each["id"] not in changing:
            keep(f"conversations/{each['id']}")
    for each in site.admin.items("/v1/investigations"):
        if each["conversation_id"] not in changing:
            for part in ("", "/report", "/evidence/ev-001"):
                keep(f"investigations/{each['id']}{part}")
    for each in site.admin.items("/v1/pull-requests"):
        for part in ("", "/feedback", "/offers"):
            keep(f"pull-requests/{each['id']}{part}")
    for path in ("audit?limit=200", "schedules?state=paused", "projects", "writers", "changes"):
        keep(path)
    cards = answer(site.admin, "inbox")["cards"]
    found["inbox"] = {"cards": [each for each in cards if each["run_id"] not in asking]}
    commented = found[f"runs/{ids['land after line comments']}"]
    keep(f"conversations/{commented['conversation_id']}/history")
    keep("runs?outcome=landed&limit=200")
    return found


def _drop_what_names_this_machine(site):
    """Git's reflogs, and all of an engine's home but its threads. Nothing needs them."""
    for path in site.data.glob("runtime/repositories/*/*/logs"):
        shutil.rmtree(path)
    for path in site.data.glob("runtime/conversations/*/codex/*"):
        if not re.fullmatch(r"sessions|.*\.told", path.name):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)


if __name__ == "__main__":
    MADE_IN.mkdir()
    try:
        pin(HERE / sys.argv[1])
    finally:
        shutil.rmtree(MADE_IN)
