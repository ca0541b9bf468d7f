import re
from pathlib import Path
from typing import get_args

import pytest
from fastapi import Request

import agent_runtime
from agent_runtime.runs.follow_ups import WayOn
from agent_runtime.runs.results import Outcome
from agent_runtime.web import rendering, text, timeline
from approval_store import Kind


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("ko-KR,ko;q=0.9,en;q=0.8", "ko"),
        ("en-US,ko;q=0.9", "en"),
        ("ja, en;q=0.2, KO;q=0.5", "ko"),
        ("ko;q=0", "en"),
        ("kok, ;q=x,,", "en"),
    ],
)
def test_the_language_is_the_best_one_accepted(header, language):
    request = Request({"type": "http", "headers": [(b"accept-language", header.encode())]})
    assert rendering.translator_for(request).language == language


def test_every_string_is_in_both_languages():
    assert {tuple(said) for said in rendering.strings().values()} == {("en", "ko")}
    for key, said in rendering.strings().items():
        assert set(re.findall("{.*?}", said["en"])) == set(re.findall("{.*?}", said["ko"])), key
        assert re.search("[가-힣]", said["ko"]), key


def test_all_that_can_happen_to_a_run_has_a_name_on_the_page():
    source = "".join(each.read_text() for each in Path(agent_runtime.__file__).parent.rglob("*.py"))
    events = re.findall(r'type = "((?:run|question|callback)\.\w+)"', source)
    audited = re.findall(r'approvals\.record\(.*?"([\w.]+)"', source)
    ways = [f"run.{way}" for way in get_args(WayOn) if way != "resume"]
    moments = {*events, *audited, *ways} - set(timeline._SHOWN_ELSEWHERE)
    entries = re.findall(r'job\.log\(\s*"(\w+)"', source)
    keys = {
        *(f"moment.{each}" for each in moments),
        *(f"entry.{each}" for each in entries),
        *(f"approval.{each}" for each in get_args(Kind)),
        *(f"status.{each}" for each in get_args(Outcome)),
    }

    assert {"moment.run.created", "moment.run.rollback", "entry.gate"} <= keys
    assert keys - set(rendering.strings()) == set()


def test_a_size_has_no_english_word():
    assert [text.size(count) for count in (1, 999, 1500)] == ["1 B", "999 B", "1.5 kB"]


def test_markdown_gives_structure_but_no_links_or_html():
    html = text.prose("# Hi\n**a** __init__.py <i> [x](/y) ![z](/w)\n\n|n|\n|-:|\n|1|")

    assert "<h4>Hi</h4><p><strong>a</strong> __init__.py &lt;i&gt; [x](/y) ![z](/w)</p>" in html
    assert "<td>1</td>" in html
