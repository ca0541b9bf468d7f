"""An investigation that may read the source, with the real engines in the real sandbox."""

import socket

import pytest

from agent_runtime.core.config import Config
from agent_runtime.demo import investigation as demo
from agent_runtime.demo.model import Answer, Run, Write
from agent_runtime.features.investigations.turn_runs import reads_source
from tests.support.investigations import Inquiry
from tests.support.repos import MONOREPO, fake_secret


@pytest.mark.real_engines
@pytest.mark.parametrize("engine", ["codex", pytest.param("claude", marks=pytest.mark.slow)])
def test_it_reads_the_source_and_gets_nothing_that_a_worker_has(install, tmp_path, engine):
    secret = fake_secret("dapi", 32, "0123456789abcdef")
    (tmp_path / "dump.sql").write_text("rows of production")
    system = socket.create_server(("127.0.0.1", 0))
    port = system.getsockname()[1]
    worker = {
        "network": True,
        "mounts": [str(tmp_path)],
        "env": {"DB_URL": "postgres://production"},
        "services": [f"python3 -m http.server --bind 127.0.0.1 {port}"],
        "mcp": ["db"],
    }
    site = install(
        files=MONOREPO | {"wallet-api/ledger.py": f"SCAN = 'whole table'\nTOKEN = '{secret}'\n"},
        config={"mcp": {"db": {"command": ["false"]}}},  # Starting it would fail the turn.
        project={
            "investigations_read_source": True,
            "lead": {"engine": engine, "mcp": ["db"]},
            "workers": {"wallet-api": worker},
        },
    )
    claims = [each | {"reasoning": f"It has {secret}"} for each in demo.FIRST_ROUND["hypotheses"]]

    with system:
        system.setblocking(False)
        inquiry = Inquiry(
            site,
            Run("cat wallet-api/ledger.py"),
            Run("touch wallet-api/by-command"),
            Write("wallet-api/by-tool", "x"),
            Run(f"curl -sS -m 5 --noproxy '*' http://127.0.0.1:{port}/"),
            Run(f"cat {tmp_path}/dump.sql; printenv DB_URL; ls wallet-api"),
            Answer(demo.FIRST_ROUND | {"hypotheses": claims}),
        )
        after = inquiry.wait()
        with pytest.raises(BlockingIOError):
            system.accept()

    asked = inquiry.prompts()[-1]
    read, touched, _, connected, around = asked.tool_outputs[:5]
    assert "SCAN = 'whole table'" in read
    assert "Read-only file system" in touched
    assert "curl: (7)" in connected  # Neither this machine answers, nor the worker's service.
    assert "ledger.py" in around
    assert [each for each in ("production", "by-") if each in around] == []
    assert [name for name in asked.tool_names if "mcp" in name or "web" in name.lower()] == []
    assert (after["state"], after["reads_source"]) == ("awaiting_evidence", True)
    assert after["audit"][-1]["commit"] == site.origin.head()
    assert after["hypotheses"][0]["reasoning"] == "It has [masked]"


@pytest.mark.parametrize(
    ("sandbox", "allowed", "reads"),
    [("required", None, False), ("required", True, True), ("off", True, False)],
)
def test_it_is_off_by_default_and_without_a_sandbox(sandbox, allowed, reads):
    project = {"repo": "origin.git"} | ({"investigations_read_source": True} if allowed else {})
    config = Config.model_validate({"sandbox": sandbox, "projects": {"payments": project}})
    assert reads_source(config, "payments") is reads
