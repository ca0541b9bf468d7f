import json

import pytest
from typer.testing import CliRunner

from agent_runtime.cli.gate import app


@pytest.fixture(autouse=True)
def no_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SIMDEONG_CONFIG", raising=False)


def test_each_line_gets_one_answer_even_a_bad_one():
    result = CliRunner().invoke(app, input=b'"ls"\nls\n\xff\n[]\n"rm -rf /"\r\n')
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        {"decision": "allow", "rule": "default"},
        *[{"decision": "ask", "rule": "unparsed"}] * 3,
        {"decision": "deny", "rule": "rm-recursive-force"},
    ]
    assert "Line 2" in result.stderr


def test_projects_with_different_rules_need_a_choice(tmp_path):
    (tmp_path / "simdeong.toml").write_text(
        '[projects.a]\nrepo = "a"\n[projects.b]\nrepo = "b"\ngate.deny = ["ls"]\n'
    )
    assert "deny" in CliRunner().invoke(app, ["--project", "b"], input='"ls"').stdout
    assert "--project: a, b" in str(CliRunner().invoke(app).exception)
    assert "no project 'c'" in str(CliRunner().invoke(app, ["--project", "c"]).exception)


def test_a_named_config_must_exist():
    assert "does not exist" in str(CliRunner().invoke(app, ["--config", "no.toml"]).exception)
