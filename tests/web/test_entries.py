import re

import pytest

from agent_runtime.execution import transcript
from agent_runtime.web import entries as shown
from agent_runtime.web import rendering
from tests.support.idle_runtime import idle_runtime


@pytest.fixture
async def runtime(tmp_path):
    async with idle_runtime(tmp_path) as idle:
        idle.storage.create()
        yield idle


@pytest.mark.parametrize(("count", "width"), [(shown.MAX_ENTRIES + 5, 1), (30, 100_000)])
def test_a_long_transcript_shows_its_end_and_goes_on_from_there(runtime, count, width):
    path = runtime.storage.transcript("run")
    for n in range(count):
        transcript.append(path, "output", text="한" * width, n=n)

    entries, offset, skipped = shown.tail(runtime, "run")
    assert (skipped, entries[-1]["n"]) == (True, count - 1)
    assert len(entries) < count

    transcript.append(path, "message", text="next")
    entries, _, skipped = shown.tail(runtime, "run", offset)
    assert ([entry["text"] for entry in entries], skipped) == (["next"], False)


def test_each_kind_of_entry_is_told_and_so_is_an_unknown_one():
    entries = [
        {"type": "gate", "command": "rm\u200b x", "rule": "rm", "granted": False, "text": "No."},
        {"type": "question", "questions": ["Which?"], "answers": ["<that>"]},
        {"type": "steer", "by": "민아", "text": "Slower"},
        {"type": "check", "command": "make", "text": "\x1b[31mred\x1b[0m", "exit_code": 2},
        {"type": "setup", "command": "npm ci", "text": "added 3", "exit_code": 0},
        {"type": "host", "text": "Refused a connection to example.com."},
        {"type": "evaluation", "verdict": None},
        {"type": "novel", "text": "Hi"},
    ]
    html = rendering.render("entries", rendering.Translator("en"), entries=entries, skipped=False)

    assert " ".join(re.sub("<[^>]+>", " ", html.decode()).split()) == (
        "Gate rm U+200B x Refused rm No. Question Which? → &lt;that&gt; Steer 민아 Slower "
        "Check make red Exit code 2 Setup npm ci added 3 "
        "Network Refused a connection to example.com. Verdict novel Hi"
    )
