import base64
from urllib.parse import quote

import pytest

from agent_runtime.core.errors import ConfigError
from agent_runtime.environments.tokens import purge
from tests.support.repos import Link, fake_secret, write

TOKEN = fake_secret("a/b+", 20)


def test_a_token_is_found_however_a_tool_usually_writes_it(tmp_path):
    logins = {f"login{n}": base64.b64encode(f"{'u' * n}:{TOKEN}".encode()) for n in range(3)}
    url = f"https://kim:{quote(TOKEN, safe='')}@mirror.example.com"
    holders = {**logins, "deep/url": url, "link": Link(f"/{TOKEN}"), "binary": f"\0{TOKEN}\0"}
    write(tmp_path, {**holders, "empty": "", "plain": TOKEN[:-1]})

    assert sorted(purge(tmp_path, {"TOKEN": TOKEN})) == sorted(holders)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["deep", "empty", "plain"]


def test_a_user_name_among_the_secrets_is_an_error_and_deletes_nothing(tmp_path):
    write(tmp_path, {f"module{number}.py": "import aws" for number in range(21)})

    with pytest.raises(ConfigError, match=r"USER is in 21 of the files.*`env`"):
        purge(tmp_path, {"USER": "aws"})
    assert len(list(tmp_path.iterdir())) == 21
