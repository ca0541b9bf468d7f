from pathlib import Path

import pytest

from agent_runtime.core.config import load_config
from agent_runtime.core.errors import ConfigError

CONFIG = """\
# 결제 서비스의 설정입니다
data_dir = "~/data"
[roles.lead]
discord_roles = 222222222222222222
can = "approve"
[projects.pay]
repo = "결제"
channels = [333333333333333333, " 4 "]
approvers = "lead"
[projects.pay.workers.api]
writeAllowlist = "api/**"
handoffOwner = "api"
"""
SECRET = "ghp" + "_" + "aB3dE6gH9" * 4


@pytest.fixture
def load(tmp_path):
    def saved(config="", env="", encode=str.encode):
        (tmp_path / "simdeong.toml").write_bytes(encode(config))
        (tmp_path / ".env").write_bytes(encode(env))
        return load_config(tmp_path / "simdeong.toml")

    return saved


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp949"])
def test_files_are_read_however_they_were_saved(load, tmp_path, encoding, ending):
    env = "FIRST=1\n# 비밀 값은 여기에 둡니다\nLAST=two\n"
    config = load(CONFIG, env, lambda text: text.replace("\n", ending).encode(encoding))

    project = config.projects["pay"]
    assert config.data_dir == (Path.home() / "data").resolve()
    assert config.roles["lead"].discord_roles == ("222222222222222222",)
    assert (project.repo, project.approvers) == (str(tmp_path / "결제"), ("lead",))
    assert project.channels == ("333333333333333333", "4")
    assert project.workers["api"].write_allowlist == ("api/**",)
    assert project.workers["api"].handoff_owner == "api"
    assert (config.secret("FIRST"), config.secret("LAST")) == ("1", "two")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("export KEY=a", "a"),
        ("KEY = 'a b' # why", "a b"),
        ('KEY="pa$word${HOME}"', "pa$word${HOME}"),
        ("KEY=a#b=c", "a#b=c"),
        ("KEY=“a”", "a"),
        ("KEY=\u00a0a\u200b", "a"),
    ],
)
def test_a_secret_is_taken_as_written(load, line, value):
    assert load(env=line).secret("KEY") == value


def test_the_environment_wins_unless_it_is_empty(load, monkeypatch):
    monkeypatch.setenv("ONE", "set")
    monkeypatch.setenv("TWO", "")
    config = load(env="ONE=saved\nTWO=saved")
    assert (config.secret("ONE"), config.secret("TWO")) == ("set", "saved")


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (
            CONFIG + "readHint = []",
            "projects.pay.workers.api.readHint: unknown key. Did you mean `readHints`?",
        ),
        (CONFIG + "[projects.pay.github]\napi_ulr = ''", "Did you mean `api_url`?"),
        (CONFIG + "[projects.pay.lead]\nmodle = ''", "Did you mean `model`?"),
        (CONFIG + "public_url = 'x'", "belongs at the top of the file"),
        (CONFIG + "isolation = 'none'", "api.isolation: expected 'checkout', 'readonly' or"),
        (CONFIG + "[projects.pay.reviewer]\nmcp = 'docs'", "projects.pay names [mcp.docs], which"),
        ("consult.agents = [{}, {mcp = 'docs'}]", "consult.agents names [mcp.docs], which"),
        ("engines.codex.base_url = '127.0.0.1:8080/v1'", "base_url: expected an address that"),
        ("public_url = 'simdeong.example.com'", "public_url: expected an address that"),
        ("artifacts.extensions = ['m d']", "extensions: expected an extension of letters"),
        ("[projects.pay]\nrepo = ''", "projects.pay.repo: it cannot be empty"),
        ("limits.queue_length = 'many'", "limits.queue_length: give a whole number"),
        ("[projects.pay]", "projects.pay.repo: this key is required"),
        ("[[projects]]", "projects: expected a table"),
        ("data_dir = '~nobody-at-all/x'", "data_dir: cannot tell where"),
        ("\ndata_dir = “data”", "line 2, column 12). Use straight quotes"),
        ("data_dir = ''", "data_dir: give a path"),
        ("```toml", "Remove the ``` lines"),
        ("data_dir = data", "Put text in quotes"),
        (r'data_dir = "C:\Users"', "'single quotes'"),
        (f"discord_token = '{SECRET}'", "Move it to .env as DISCORD_TOKEN"),
        (f"DISCORD_TOKEN={SECRET}", "Move it to .env as DISCORD_TOKEN"),
        (f"[engines.codex]\napi_key = '{SECRET}'", "name its variable in `api_key_env`"),
        (f"[engines.codex]\napi_key_env = '{SECRET}'", "put the secret in .env"),
        (f"[roles.a]\ndiscord_users = ['{SECRET}']", "not a Discord id"),
        (f"{SECRET} = 1", "unknown key"),
    ],
)
def test_a_mistake_names_its_file_and_key_and_no_secret(load, config, said):
    with pytest.raises(ConfigError, match=r"simdeong\.toml: ") as refusal:
        load(config)
    assert said in str(refusal.value)
    assert SECRET[4:] not in str(refusal.value)


@pytest.mark.parametrize("line", [SECRET, f"KEY: {SECRET}", f'KEY="{SECRET}', f"set KEY={SECRET}"])
def test_a_broken_env_line_is_named_by_its_number_alone(load, line):
    with pytest.raises(ConfigError, match=r"\.env: line 3: ") as refusal:
        load(env=f"A=1\n\n{line}\n")
    assert SECRET not in str(refusal.value)


def test_what_is_no_text_is_refused(load):
    with pytest.raises(ConfigError, match="not a text file"):
        load("x", encode=lambda _: b"PK\x03\x04\0\0\xff")


def test_one_korean_word_in_cp949_is_not_taken_for_chinese(load):
    assert load(env="KEY=완료", encode=lambda text: text.encode("cp949")).secret("KEY") == "완료"


def test_bytes_that_do_not_fit_are_refused_in_a_value_but_not_in_a_comment(load):
    def damaged(text):
        return f"# {'설정 파일 ' * 30}\n{text}".encode("utf-8-sig").replace(b"?", b"\xb0")

    assert load(env="KEY=a # ?", encode=damaged).secret("KEY") == "a"
    with pytest.raises(ConfigError, match=r"\.env: line 3: some bytes do not fit"):
        load(env="A=b\nKEY=a?", encode=damaged)
