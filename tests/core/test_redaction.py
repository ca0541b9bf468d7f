import base64
import json
import re
import string
import subprocess
import sys
import textwrap
from typing import NamedTuple
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_runtime.core import causes, secret_scanner
from agent_runtime.core.errors import Unavailable
from agent_runtime.core.random_words import start_of
from agent_runtime.core.redaction import Redactor
from agent_runtime.core.secrets import MASK, Secrets
from agent_runtime.core.sentences import say
from agent_runtime.engines.excerpt import shorten
from agent_runtime.runs.run import Message
from agent_runtime.web.text import plain
from tests.support.repos import fake_secret

HEX = "0123456789abcdef"
RARE = fake_secret("pul-", 40, HEX)
OWN = fake_secret("own", 24)
AWS = "/" + fake_secret("w", 18) + "/" + fake_secret("K", 18)
PASSWORD = fake_secret("q7", 14)
LOGIN = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
KINDS = [
    ("{}", fake_secret()),
    ("{}", fake_secret("sk-proj-", 60)),
    ("{}", fake_secret("AKIA", 16, string.ascii_uppercase + "234567")),
    ("{}", OWN),
    ("aws_secret_access_key = {}", AWS),
    ('password = "{}"', PASSWORD),
    ("machine example.com login ci password {}", PASSWORD),
    ("mysql://app:{}@db/pay", PASSWORD),
    # Only the scanner knows these.
    ("{}", RARE),
    ("{}", fake_secret("dp.pt.", 43)),
    ("{}", fake_secret("rubygems_", 48, HEX)),
]
BEFORE = ["", "use ", "first\n", "a\tb\t", "50%\r", "키는", "(", "**", "ok\x1b[2K", "\x1b[1;31m"]
AFTER = ["", " then", "\nlast", "\r\n", "\x1b[0m", "\x1b[0m done"]
AFTER_A_TOKEN = [*AFTER, ".", ", and", ")", "입니다", "**"]
INSIDE = [
    *("", "\x1b[01;31m\x1b[K", "\x1b[m\x1b[K", "\x1b[38;5;196m", "\x1b[0;m", "\x1b(B\x1b[m"),
    *("\x1b]8;;file:///a\x1b\\", "\x1b]0;title\x07", "\x9b1m", "\u200b", "\xad", "\x00"),
]
ENCODINGS = [
    str,
    json.dumps,
    repr,
    lambda text: repr(text.encode()),
    lambda text: json.dumps({"out": json.dumps(text, ensure_ascii=False)}),
    lambda text: json.dumps([repr(text)]),
]
REDACTOR = Redactor(Secrets([OWN]))


@st.composite
def wrapped(draw):
    form, secret = draw(st.sampled_from(KINDS))
    line, inside = form.format(secret), draw(st.sampled_from(INSIDE))
    at = draw(st.integers(1, len(line) - 1))
    after = draw(st.sampled_from(AFTER_A_TOKEN if form == "{}" else AFTER))
    text = draw(st.sampled_from(BEFORE)) + line[:at] + inside + line[at:] + after
    # As bytes, other characters are spelled in several escapes, which no view puts together.
    encodings = ENCODINGS if text.isascii() else ENCODINGS[:3] + ENCODINGS[4:]
    return secret, draw(st.sampled_from(encodings))(f"start\n{text}\nend")


def pieces(secret):
    return [secret[at : at + 8] for at in range(len(secret) - 7)]


@settings(max_examples=400, deadline=None, database=None, derandomize=True)
@given(wrapped())
def test_no_wrapping_lets_a_secret_out(case):
    secret, text = case
    shown = REDACTOR.apply(text)

    for view in (shown, causes.readable(shown), str(plain(shown))):
        assert not [piece for piece in pieces(secret) if piece in view], (text, view)
    assert "start" in shown
    assert "end" in shown
    if text.startswith(('"', "{", "[")) and not text.startswith('"start\\n\\x'):
        assert _is_json(shown) == _is_json(text)


def _is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("aws_secret_access_key = {}", AWS),
        ("export AWS_SECRET_ACCESS_KEY={}", AWS),
        ('  "SecretAccessKey": "{}",', AWS),
        ("aws configure set aws_secret_access_key {}", AWS),
        ("aws_session_token = {}", fake_secret("IQo", 200)),
        ("machine example.com login ci password {}", PASSWORD),
        ("  password {}", PASSWORD),
        ("password = {}", PASSWORD),
        ("password:    {}  # the live one", PASSWORD),
        ("//registry.example.com/:_authToken={}", PASSWORD),
        ("_auth = {}", LOGIN),
        ('{{"auth": "{}"}}', LOGIN),
        ("<password>{}</password>", PASSWORD),
        ("- name: DB_PASSWORD\n  value: {}", PASSWORD),
        ("SECRET_KEY_BASE={}", fake_secret("a", 63, HEX)),
        ("keys = [{}, other]", RARE),
    ],
    ids=range(16),
)
def test_a_line_of_a_credentials_file_is_masked_and_blocks(form, secret):
    text = f"[default]\n{form.format(secret)}\nregion = eu\n"
    assert Redactor(Secrets()).apply(text) == text.replace(secret, MASK)
    assert len(Secrets().find(text)) == 1


@pytest.mark.parametrize(
    "line",
    [
        "token = utf8EncodedValue",
        "self.api_key = settings.oauth2_key",
        "password = args.password or prompt()",
        "secret = 2**255-19",
        "aws_secret_access_key = credentials.secret_key",
        "Enter the machine login and password below.",
        "<password>${env.MAVEN_PASSWORD}</password>",
        '{"auth": "authentication"}',
        "\x1b[32mpassed\x1b[0m in 0.5s\r100%\\n **done** a%20b",
        "src/components/UserProfileCard…",
    ],
)
def test_ordinary_lines_are_left_alone(line):
    assert REDACTOR.apply(line) is line
    assert Secrets().find(line) == []


def test_the_page_shows_grep_s_output_without_its_codes():
    assert plain("a \x1b[01;31m\x1b[Kmatch\x1b[m\x1b[K here") == "a match here"


def test_a_row_of_unended_escapes_is_read_through():
    assert Secrets().mask("\\e]" * 20_000 + f" {fake_secret()}").endswith(f" {MASK}")


def test_a_secret_in_a_link_s_query_is_masked():
    assert RARE not in REDACTOR.apply("https://example.com/?next=" + quote(f"key={RARE} x"))


@pytest.mark.parametrize("inside", ["^[[;reboot", "\\e]; reboot \\a", "`reboot`", "||reboot"])
def test_no_escape_hides_a_command_inside_a_mask(inside):
    shown = Secrets().mask(f"echo {fake_secret()}{inside}")
    assert re.search(r";r|reboot", shown)


def test_a_cut_shows_no_half_of_a_key():
    text = f"{'word ' * 20}{RARE} {'word ' * 20}"
    key = "\n".join(textwrap.wrap(fake_secret("MII", 300), 64))
    cuts = [causes.clip(text, 130), start_of(text, 130), shorten(text, 240), f"…{text[110:]}"]
    for cut in cuts:
        assert not [piece for piece in pieces(RARE[4:]) if piece in REDACTOR.apply(cut)]
    assert start_of(text, 98) == text[:98]
    assert REDACTOR.apply(f"{key}\n-----END RSA PRIVATE KEY-----").startswith(f"{MASK}\n-----END")


def test_what_is_shown_does_not_depend_on_what_was_read_before():
    value = fake_secret("", 32, HEX)
    named, bare, secrets = f"mailgun_key = key-{value}", f"it is key-{value}", Secrets()
    redactor = Redactor(secrets)

    assert redactor.apply([named, bare]) == [f"mailgun_key = {MASK}", f"it is {MASK}"]
    assert redactor.apply(bare) == Redactor(Secrets()).apply(bare) == bare
    assert secrets.mask(bare) == bare


def test_a_new_config_holds_for_text_that_was_clean():
    redactor = Redactor(secrets := Secrets())
    assert redactor.is_plainly_clean("ask EMP-123456")
    secrets.adopt([], [r"EMP-\d+"])
    assert redactor.apply("ask EMP-123456") == f"ask {MASK}"


def test_a_team_s_pattern_breaks_no_id_and_no_name():
    redactor, number = Redactor(Secrets(["payments"], [r"\d{12,}"])), "1" * 18
    whole = {"thread_id": number, "users": [number], "project": "payments"}
    texts = {"text": number, "anything": "in payments"}
    assert redactor.apply(whole | texts) == whole | {"text": MASK, "anything": f"in {MASK}"}


def test_records_keep_their_types_and_a_commit_message_its_words():
    class Pair(NamedTuple):
        message: Message
        note: object

    message = Message(title="Rotate", description='Was password = "hunter2"')
    shown = REDACTOR.apply(Pair(message, say("gate.refused.reason", reason=RARE)))
    assert shown.message == message
    assert shown.note == say("gate.refused.reason", reason=MASK)


async def test_chat_needs_no_scanner_and_a_broken_one_lets_nothing_out(monkeypatch):
    scans, redactor = [], Redactor(Secrets())
    commit, chat = fake_secret("", 40, HEX), f"getUserById in src/api/v2/users.py, run_{HEX}0a1b"

    def stopped(text, _):
        scans.append(text)
        raise Unavailable("The scanner stopped.")

    with monkeypatch.context() as broken:
        broken.setattr(secret_scanner, "scan", stopped)
        assert await redactor.redacted(chat) is chat
        assert not scans
        shown = await redactor.redacted([f"use {RARE[:9]}\x1b[m{RARE[9:]}", f"at {commit}"])
        assert (shown, len(scans)) == ([f"use {MASK}", f"at {MASK}"], 1)
    assert await redactor.redacted(f"at {commit}") == f"at {commit}"


def test_the_log_masks_every_value_and_loses_no_line_at_exit():
    program = f"""
        import logging, structlog
        from agent_runtime.core import logs, redaction, secrets
        logs.configure(redaction.Redactor(secrets.Secrets()))
        structlog.get_logger().info("ours", cause=ValueError("a\\n{RARE}"), paths=["{RARE}"], n=1)
        logging.getLogger("library").warning("theirs %s", "{RARE}")
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, check=True, timeout=60)

    ours, theirs = map(json.loads, done.stderr.splitlines())
    assert (ours["cause"], ours["paths"], ours["n"]) == (f"a\n{MASK}", [MASK], 1)
    assert (theirs["event"], theirs["level"]) == (f"theirs {MASK}", "warning")
