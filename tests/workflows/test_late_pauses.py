"""A pause that comes just after a turn never passes its request off as a new one."""

import pytest

from agent_runtime.demo.model import Say, Write
from tests.support import late_pause, launcher
from tests.support.late_pause import ONCE_ANSWERED, WHILE_SAVING
from tests.support.runtime import installed
from tests.support.scripts import describes, plays

pytestmark = pytest.mark.real_engines

WORK = {
    "chat": ({}, ()),
    "write": ({"topic": "plan", "paths": ["a.md"], "worker": None}, (Write("a.md", "# A\n"),)),
    "code": ({}, (Write("app.py", "FEE = 5\n"), describes("Fee"))),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("site"), started=False) as site:
        place = {"cwd": site.folder, "env": site.env, "log": site.log}
        site.launch = lambda *arguments: launcher.start(late_pause.__name__, *arguments, **place)
        yield site.start()


@pytest.mark.parametrize(
    ("kind", "moment", "told"),
    [
        ("chat", WHILE_SAVING, [False, True]),
        ("write", WHILE_SAVING, [False, True]),
        ("code", WHILE_SAVING, [False, True]),
        ("write", ONCE_ANSWERED, [False, True]),
        ("code", ONCE_ANSWERED, [False]),
    ],
)
def test_a_request_comes_again_only_with_word_of_the_pause(site, kind, moment, told):
    fields, steps = WORK[kind]
    prompt = plays(site, f"{moment}, in {kind}", *steps, Say("Done."))

    run = site.member.start(prompt, kind=kind, **fields)

    assert site.member.wait(run)["state"] in ("finished", "awaiting_approval")
    assert "transcript.goes_on" in site.member.get(f"/v1/runs/{run['id']}/transcript").text
    turns = {len(each.prompts): each.prompt for each in site.model.asked(prompt)}
    assert ["paused your last turn" in each for each in turns.values()] == told
