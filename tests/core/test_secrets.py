import asyncio
import json
import textwrap
import threading
import time

import psutil
import pytest

from agent_runtime.core import secret_scanner
from agent_runtime.core.errors import ConfigError, Unavailable
from agent_runtime.core.secrets import MASK, Secrets
from tests.support.repos import fake_secret

PASSWORD = fake_secret("q7!", 12)
KEY = textwrap.wrap(fake_secret("MII", 200), 64)
PEM = "-----{} RSA " + "PRIVATE KEY-----"
# No pattern of ours knows this kind: only the scanner does.
RARE = fake_secret("pul-", 40, "0123456789abcdef")


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("{}", fake_secret()),
        ("토큰은{}입니다", fake_secret("sd_", 43)),
        ("key: {}", fake_secret("sk-proj-", 80)),
        ("id={}", fake_secret("AKIA", 16, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567")),
        ("{}", ".".join([fake_secret("M", 25), fake_secret("G", 5), fake_secret("x", 37)])),
        ('DB_PASSWORD = "{}"', PASSWORD),
        ('{{"clientSecret": "{}"}}', PASSWORD),
        ("export API_KEY={}", PASSWORD),
        ("mysql://app:{}@db/pay", PASSWORD),
        ("Authorization: Bearer {}", fake_secret("", 30)),
        ('apiToken = "{}"', "7c9e6679-7425-40de-944b-e07fc1f90ae7"),
        ('statuspage_token = "{}"', fake_secret("", 30)),
        ('page_token = "{}"', fake_secret("EAA", 30)),
        ('token = "{}"', fake_secret("0x", 64, "0123456789abcdef")),
        ('pageToken="a1" password="{}"', PASSWORD),
        ('password = "{}"', f"^{PASSWORD}$"),
    ],
    ids=range(16),
)
def test_a_secret_is_found_and_masked_even_inside_json(form, secret):
    text = f"first\n{form.format(secret)}\nlast"
    assert Secrets().mask(text) == text.replace(secret, MASK)
    assert json.loads(Secrets().mask(json.dumps(text))) == text.replace(secret, MASK)
    (hit,) = Secrets().find(text)
    assert hit.line == 2
    assert secret[:5] not in hit.masked


@pytest.mark.parametrize("joint", ["\n", "\n+", "\\n", "\r\n    "])
def test_a_private_key_is_masked_however_it_is_written(joint):
    text = joint.join([PEM.format("BEGIN"), *KEY, PEM.format("END"), "after"])
    masked = Secrets().mask(text)
    assert not any(line in masked for line in KEY)
    assert masked.endswith("after")
    assert Secrets().find(text)


@pytest.mark.parametrize(
    "line",
    [
        "password = request.form['password']",
        "connect(password=settings.db_password, token=token)",
        'token = "GITHUB_TOKEN"',
        'api_key: "${OPENAI_API_KEY}"',
        "secret: aws_secretsmanager_secret.db.arn",
        "max_token=100000",
        "postgres://user:${PASSWORD}@db/app",
        "https://example.com:8080/a@b",
        "commit 4b825dc642cb6eb9a060e54bf8d69288fbee4904",
        "class=task-list-item-with-a-long-name sk-learn-is-a-library-for-learning",
        'password = "비밀번호를입력하세요"',
    ],
)
def test_ordinary_code_is_left_alone(line):
    assert Secrets().mask(line) == line
    assert Secrets().find(line) == []


@pytest.mark.parametrize(
    "line", ['password = "hunter2"', 'password="TestPassword123!"', "mysql://app:app@localhost/x"]
)
def test_a_made_up_password_is_masked_but_does_not_block(line):
    assert MASK in Secrets().mask(line)
    assert Secrets().find(line) == []


@pytest.mark.parametrize(
    "line",
    [
        '<assemblyIdentity name="Json" publicKeyToken="30ad4fe6b2a6aeed" culture="neutral" />',
        '<Reference Include="System.Web.Mvc, Culture=neutral, PublicKeyToken=31bf3856ad364e35" />',
        'const usdcToken = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48";',
        "    private_key: Ed25519PrivateKey | Ed448PrivateKey",
        '{"nextPageToken": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA"}',
        "GET /items?page_token=CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA",
        '{"idempotencyToken": "7c9e6679-7425-40de-944b-e07fc1f90ae7"}',
        'const password = "^(?=.*[a-z])(?=.*[A-Z])(?=.*[0-9]).{8,}$";',
    ],
)
def test_what_is_only_named_like_a_credential_does_not_block(line):
    assert Secrets().find(line) == []


def test_known_values_and_extra_patterns():
    secrets = Secrets(['our own "long" value', "", "ab"], [r"EMP-\d{6}"])
    text = 'ab our own \\"long\\" value EMP-123456 our%20own%20%22long%22%20value'
    assert secrets.mask(text) == f"ab {MASK} {MASK} {MASK}"
    assert [hit.rule for hit in secrets.find('our own "long" value')] == ["runtime-secret"]
    with pytest.raises(ConfigError, match=r"'\('"):
        Secrets(patterns=["("])


async def test_what_only_the_scanner_knows_is_masked_once_it_has_looked():
    secrets = Secrets()
    assert secrets.mask(RARE) == RARE
    assert await secrets.scrub(f"+use {RARE}\n") == f"+use {MASK}\n"
    assert secrets.mask(f"I used {RARE}.") == f"I used {MASK}."


async def test_the_scanner_s_places_hold_after_any_characters():
    text = f"한글 🙏 \udcff\nuse {RARE} 끝\n"
    assert await Secrets().scrub(text) == text.replace(RARE, MASK)


async def test_a_short_text_waits_for_no_long_one(monkeypatch):
    started, release = threading.Event(), threading.Event()

    def held(*_):
        started.set()
        release.wait()
        return secret_scanner.Scan([], [])

    monkeypatch.setattr(secret_scanner.LONG_SCANNER, "scan", held)
    secrets, long = Secrets(), "x" * (secret_scanner.LONG_TEXT + 1)
    # More than the event loop's pool has threads.
    waiting = asyncio.gather(*(secrets.scrub(long) for _ in range(40)))
    try:
        await asyncio.to_thread(started.wait)
        assert await secrets.scrub(RARE) == MASK
        assert not waiting.done()
    finally:
        release.set()
        await waiting


async def test_a_scan_runs_no_rule_in_the_runtime_s_own_process(monkeypatch):
    monkeypatch.setattr("agent_runtime.core.secret_rules._RULES", None)
    secrets, text = Secrets(patterns=[r"EMP-\d{6}"]), f'password = "{PASSWORD}" EMP-123456'
    assert await secrets.scrub(text) == f'password = "{MASK}" {MASK}'
    assert [found.hit.rule for found in await secrets.find_all(text)] == ["password", "custom"]


def test_the_scanner_ends_when_idle_and_returns_after_a_crash(monkeypatch):
    scanner, before = secret_scanner.Scanner(), set(psutil.Process().children())
    scanner.warm()
    (first,) = set(psutil.Process().children()) - before
    threads = set(threading.enumerate())
    scanner.warm()
    assert set(threading.enumerate()) <= threads
    first.kill()
    monkeypatch.setattr(secret_scanner, "IDLE_SECONDS", 0.01)
    assert scanner.scan(RARE).kingfisher
    while set(psutil.Process().children()) - before:
        time.sleep(0.01)


def test_a_scanner_that_cannot_run_clears_nothing(monkeypatch):
    monkeypatch.setattr("sys.executable", "/bin/false")
    with pytest.raises(Unavailable, match="secret scanner"):
        secret_scanner.Scanner().scan("text")


def test_masking_never_hides_what_a_shell_would_run():
    command = 'git push -f; TOKEN="$(sh<./x9.sh)"'

    assert Secrets().mask(command) == command


@pytest.mark.parametrize(
    ("name", "value", "repeated"),
    [
        ("aws_secret_access_key = ", fake_secret("wJ/", 37), "It is [masked]."),
        ("DB_PASSWORD=", "Tr0ub4dor!9xQ", "It is [masked]."),
        ("DB_PASSWORD=", "payments1", "It is payments1."),
        ("password: '", "x1Y;reboot|Z9'", "It is x1Y;reboot|Z9'."),
    ],
)
def test_a_sure_secret_stays_masked_when_it_is_repeated_without_its_name(name, value, repeated):
    secrets = Secrets()
    assert MASK in secrets.mask(name + value)
    assert secrets.mask(f"It is {value}.") == repeated
