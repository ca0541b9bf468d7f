"""What the runtime holds a model's answer to."""

import re
from itertools import pairwise
from pathlib import Path
from typing import get_args

import jsonschema
import pytest
from markdown_it import MarkdownIt
from pydantic import ValidationError

from agent_runtime.core.config.gate import GateConfig
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import catalog
from agent_runtime.demo.investigation import CONFIRMED, FIRST_ROUND
from agent_runtime.features.investigations import prompts, rules, schemas
from agent_runtime.features.investigations.answers import Finding, Hypotheses
from agent_runtime.features.investigations.documents import (
    Action,
    EvidenceKind,
    Hypothesis,
    Mark,
    State,
    Verdict,
)
from agent_runtime.features.investigations.report import render
from tests.support.investigations import WHEN, WHO, answered, opened, submitted, verifying

CLAIM, CHECK = FIRST_ROUND["hypotheses"][0], FIRST_ROUND["checks"][1]
PRO, CONTRA = CLAIM["observations"]
UNSURE = [each | {"status": "open"} for each in CONFIRMED["assessments"]]


def faults_of(model, answer, case, action):
    try:
        documents = model.model_validate(answer).documents(case)
    except ValidationError as error:
        return str(error)
    faults = list(rules.faults(case, action, documents))
    if model is Hypotheses:
        faults += rules.unsafe_checks(documents[-1], GateConfig(ask=["kubectl get secret"]))
    return "; ".join(map(str, faults))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"hypotheses": [CLAIM]}, "at least 2"),
        ({"hypotheses": [CLAIM] * 5}, "at most 4"),
        ({"hypotheses": [CLAIM, CLAIM | {"confidence": 55}]}, "less than or equal to 1"),
        ({"hypotheses": [CLAIM, CLAIM | {"observations": [CONTRA]}]}, "at least 2"),
        ({"hypotheses": [CLAIM, CLAIM | {"observations": [PRO, PRO]}]}, "must refute"),
        ({"checks": []}, "at least 1"),
        ({"checks": [CHECK] * 16}, "at most 15"),
        ({"checks": [CHECK | {"purpose": " "}]}, "purpose"),
        ({"checks": [CHECK | {"outcomes": CHECK["outcomes"][:1]}]}, "outcomes"),
        ({"checks": [CHECK | {"tests": ["h-003"]}]}, "tests 'h-003'"),
        ({"checks": [CHECK | {"command": "rm -rf /var/log"}]}, "gate does not allow"),
        ({"checks": [CHECK | {"command": "kubectl get secret db"}]}, "gate does not allow"),
        ({"checks": [CHECK | {"command": "echo 1 > /etc/motd"}]}, "not read-only"),
        ({"checks": [CHECK | {"query": "SELECT 1; DELETE FROM ledger"}]}, "not read-only"),
        ({"checks": [CHECK | {"query": "EXPLAIN ANALYZE DELETE FROM t"}]}, "not read-only"),
        ({"checks": [CHECK | {"query": "SELECT * FROM ledger FOR UPDATE"}]}, "not read-only"),
        ({"checks": [CHECK | {"query": "rm -rf /var/log"}]}, "not read-only"),
    ],
)
def test_hypotheses_that_break_a_rule_are_refused(change, fault):
    assert fault in faults_of(Hypotheses, FIRST_ROUND | change, opened(), "hypothesized")


@pytest.mark.parametrize(
    "change",
    [
        {"tests": ["H1", "2"], "id": "my-own-id"},
        {"command": "grep -c ERROR /var/log/app.log | tail -1", "query": ""},
        {"query": "-- who waits\nSELECT * FROM t WHERE q = 'a; delete';"},
    ],
)
def test_harmless_spellings_pass(change):
    answer = FIRST_ROUND | {"checks": [CHECK | change]}
    assert faults_of(Hypotheses, answer, opened(), "hypothesized") == ""


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"evidence": []}, "at least 1"),
        ({"evidence": ["ev-001", "ev-099"]}, "no item 'ev-099'"),
        ({"fix": []}, "needs a fix"),
        ({"rollback": None}, "rollback plan"),
        ({"prevention": []}, "prevention plan"),
        ({"rollback": {"steps": ["Undo it."], "triggers": []}}, "triggers"),
        ({"outcome": "refuted"}, "assessments say confirmed"),
        ({"assessments": CONFIRMED["assessments"][:1]}, "each of h-003, h-004"),
        ({"outcome": "undecided", "assessments": UNSURE}, "further checks"),
    ],
)
def test_verdicts_that_break_a_rule_are_refused(storage, change, fault):
    assert fault in faults_of(Finding, CONFIRMED | change, verifying(storage), "verified")


def test_a_resolved_case_reopens_for_new_hypotheses(storage):
    case = answered(verifying(storage), CONFIRMED).then("reopened", WHO, WHEN, note="Still slow.")
    told = prompts.prompt(storage, Secrets(), case, {})
    assert case.state == "hypothesizing"
    assert "Still slow." in told
    assert "their ids will be h-005" in told
    assert "reopened after this verdict" in render(case)
    assert "1.  Cancel the REINDEX." in render(case)


def test_a_long_log_keeps_its_ends_and_its_errors_and_leaves_short_texts_whole(storage):
    filler = "".join(f"{n} 정상 처리\n{n} WARN retry {n}\n" for n in range(30_000))
    log = f"first line\n{filler}ORA-01555 error: snapshot too old\n{filler}last line"
    case = submitted(opened(), storage, log.encode(), b"x" * 50_000)

    told = prompts.prompt(storage, Secrets(), case, {})

    assert len(told.encode()) < prompts.TEXT_BYTES + 2000
    for kept in ("first line", "ORA-01555", "last line", "(Cut: ", "x" * 50_000):
        assert kept in told


def test_words_stay_words_in_the_report():
    text = render(opened("<img src=x> ![a](b) | c\n## Cause"))
    assert r"\<img src=x\> !\[a\](b) \| c ## Cause" in text


def test_the_report_gives_a_fix_exactly_as_it_must_be_typed(storage):
    fix = ["Run `REINDEX INDEX by_id`.", "-- first look\nSELECT * FROM t; -- ```"]
    text = render(answered(verifying(storage), CONFIRMED | {"fix": fix}))
    code = [token.content for token in MarkdownIt().parse(text) if token.type == "fence"]
    assert fix[0] in text
    assert code == [fix[1] + "\n"]


def test_the_report_has_words_for_every_value_in_both_languages():
    values = {"state": State, "action": Action, "kind": EvidenceKind, "status": Mark}
    codes = {f"investigation.{name}.{each}" for name, of in values.items() for each in get_args(of)}
    assert codes - catalog().keys() == set()


def test_a_korean_report_has_no_english_heading(storage):
    case = answered(verifying(storage), CONFIRMED).then("fix_applied", WHO, WHEN)
    lines = render(case, "ko").splitlines()
    heads = [line for line, below in pairwise(lines) if line[:2] == "##" or below[:4] == "| --"]
    assert {"## 재발 방지", "## 조치 이력"} <= set(heads)
    assert re.findall("[A-Za-z]+", " ".join(heads)) == ["SHA"]


def test_the_published_schemas_are_those_of_the_models():
    folder = Path(__file__).parents[3] / "docs" / "schemas"
    assert {path.name: path.read_text() for path in folder.iterdir()} == schemas.files()


@pytest.mark.parametrize(
    ("model", "sound", "change"),
    [
        (Hypothesis, CLAIM | {"id": "h-001", "round": 1}, {"observations": [PRO, PRO]}),
        (
            Verdict,
            {k: v for k, v in CONFIRMED.items() if k != "checks"} | {"id": "vdc-001"},
            {"rollback": None},
        ),
    ],
)
def test_the_schemas_state_the_rules_too(model, sound, change):
    validator = jsonschema.Draft202012Validator(model.model_json_schema())
    assert validator.is_valid(sound)
    assert not validator.is_valid(sound | change)
