"""People see paths from the repository's root."""

from pathlib import Path

import pytest

from agent_runtime.core.storage import Storage
from agent_runtime.demo.model import Call, Run, Say
from agent_runtime.execution.file_paths import from_the_root

pytestmark = pytest.mark.scripted_engines

STORAGE = Storage(Path("/data"))


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("See [app.py](/srv/ws/api/app.py:12).", "See `api/app.py:12`."),
        ("[`app.py:12`](file:///srv/ws/api/app.py#L12-L14)", "`api/app.py:12-14`"),
        ("[the fee](/srv/ws/api/app.py#L3)", "the fee (`api/app.py:3`)"),
        ("[a b.md](</srv/ws/a b.md>), [c d.md](/srv/ws/c%20d.md)", "`a b.md`, `c d.md`"),
        ("([[id].tsx](/srv/ws/app/(auth)/[id].tsx))", "(`app/(auth)/[id].tsx`)"),
        ("Use ``` in [a.md](docs/a.md)", "Use ``` in `docs/a.md`"),
        ("[app.py](api/app.py:3)", "`api/app.py:3`"),
        ("`/srv/ws/.github/ci.yml` and /srv/ws/문서.md", "`.github/ci.yml` and 문서.md"),
        ("```sh\ncd /srv/ws && ls /srv/ws/api\n```", "```sh\ncd . && ls api\n```"),
        ("[app.py](/data/runtime/checkouts/0a1b/files/api/app.py)", "`api/app.py`"),
        ("![](/srv/outbox/a.png) /data/runtime/conversations/c/outbox/b.log", "`a.png` b.log"),
        ('{"file": "/srv/ws/api/app.py"}', '{"file": "api/app.py"}'),
    ],
)
def test_links_and_paths_start_at_the_root(said, shown):
    assert from_the_root(said, STORAGE) == shown
    assert from_the_root(shown, STORAGE) == shown


@pytest.mark.parametrize(
    "said",
    [
        "[docs](https://example.com/srv/ws/a.md), [mail](mailto:a@example.com), [top](#top)",
        "/srv/ws2/a /srv/ws-old /srv/ws.bak /backup/srv/ws/a",
        "`[guide](docs/guide.md)` and\n```\n[guide](docs/guide.md)\n```",
        "````md\n```\n[guide](docs/guide.md)\n```\n````",
        "handlers[name](event.data)",
    ],
)
def test_other_words_stay(said):
    assert from_the_root(said, STORAGE) == said


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_a_summary_and_a_hand_off_name_files_from_the_root(install, sandbox):
    site = install(config={"sandbox": sandbox})

    def file(asked):
        return asked.tool_outputs[0].split()[-1] + "/app.py"

    def hand_off(asked):
        message = f"Look at {file(asked)}."
        return Call(
            "propose_handoff", {"owner": "kms-api", "message": message, "paths": [file(asked)]}
        )

    site.model.on("where", Run("pwd"), hand_off, lambda asked: Say(f"[app.py]({file(asked)}:1)"))
    result = site.member.run("where")["result"]

    assert result["summary"] == "`wallet-api/app.py:1`"
    assert result["offers"][0]["task"] == "Look at wallet-api/app.py."
    assert result["offers"][0]["paths"] == result["proposals"][0]["paths"] == ["wallet-api/app.py"]
