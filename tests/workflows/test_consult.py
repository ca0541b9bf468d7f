"""Two real engines in discussion, through the API."""

import pytest

from agent_runtime.demo.model import Answer, Fail, Hang, Run, Say

DRAFT = {"agreed": ["Use Decimal.", "Round late."], "disputed": [], "recommendation": "Draft."}
FINAL = {
    "agreed": ["Use Decimal."],
    "disputed": [{"point": "When to round", "a": "Late.", "b": "Early."}],
    "recommendation": "Move fees to Decimal.",
}
CONFIRM = "sums it up like this"


def conclude(site, final=FINAL):
    site.model.on("Sum it up fairly", Answer(DRAFT))
    site.model.on(CONFIRM, Answer(final))


def by_engine(codex, claude):
    return lambda asked: claude if asked.model.startswith("claude") else codex


def document(site, run):
    assert run["result"]["outcome"] == "succeeded", run["result"]["summary"]
    return site.member.get(f"/v1/runs/{run['id']}/artifacts/consultation.md").text


@pytest.mark.both_databases
def test_both_engines_hear_each_other_and_a_follow_up_knows_the_outcome(site):
    conclude(site)
    look = Run("cat wallet-api/app.py; touch new.txt || echo REFUSED")
    site.model.on("Float or Decimal?", look, by_engine(Say("Codex opens."), Say("Claude opens.")))
    site.model.on("Answer them", by_engine(Say("Codex replies."), Say("Claude replies.")))
    run = site.member.run("Float or Decimal?", kind="consult")
    text = document(site, run)

    looked = [r.tool_outputs[0] for r in site.model.asked("Float or Decimal?") if r.tool_outputs]
    assert ["FEE = " in each and "REFUSED" in each for each in looked] == [True, True]
    for words in ("Claude opens.", "Claude replies."):
        assert [r.model for r in site.model.asked(words)] == ["gpt-5.5"]
    for words in ("Codex opens.", "Codex replies.", "Round late."):
        assert [r.model[:6] for r in site.model.asked(words)] == ["claude"]
    assert "## Agreed\n\n- Use Decimal.\n\n## Disputed\n\n- When to round" in text
    assert "### Round 2 · B\n\n> Claude replies." in text
    assert "Round 3" not in text
    assert run["result"]["summary"] == "Move fees to Decimal.\n\nAgreed: 1 · Disputed: 1"

    conclude(site, FINAL | {"recommendation": "원화는 정수로 다룹니다."})
    here = {"conversation_id": run["conversation_id"]}
    follow_up = site.member.run("원화는요?", kind=None, rounds=1, **here)

    told = {r.model for r in site.model.asked("원화는요?") if "Move fees to Decimal." in r.prompt}
    assert len(told) == 2
    assert "## 권고안\n\n원화는 정수로 다룹니다." in document(site, follow_up)
    assert "2라운드" not in document(site, follow_up)
    assert document(site, run) == text


def test_a_draft_that_is_not_confirmed_says_so(site):
    blank = FINAL | {"recommendation": " "}
    conclude(site, blank)
    site.model.on("recommendation is blank", Answer(blank))
    run = site.member.run("Tabs or spaces?", kind="consult", rounds=1)

    caveat = "This is A's summary. B did not confirm it."
    assert f"## Agreed\n\n{caveat}\n\n- Use Decimal.\n- Round late." in document(site, run)
    assert run["result"]["summary"] == f"{caveat}\n\nDraft."


def test_advisers_who_only_talk_still_deliver_their_discussion(site):
    site.model.on("Vim or Emacs?", by_engine(Say("Vim."), Say("Emacs.")))
    site.model.on("Sum it up fairly", Say("We differ."))
    run = site.member.run("Vim or Emacs?", kind="consult", rounds=1)
    text = document(site, run)

    for heading in ("Agreed", "Disputed"):
        assert f"## {heading}\n\nThis could not be established." in text
    assert f"## Recommendation\n\n{run['result']['summary']}" in text
    assert run["result"]["summary"].endswith("**A:**\n> Vim.\n\n**B:**\n> Emacs.")


def test_one_adviser_failing_stops_the_other(site):
    site.model.on("Is it down?", by_engine(Fail(400, "No such model."), Hang()))
    result = site.member.run("Is it down?", kind="consult")["result"]

    assert result["outcome"] == "failed"
    assert "No such model." in result["summary"]
    assert site.engines() == []


@pytest.mark.parametrize(
    ("config", "models"),
    [
        ({"consult": {"agents": [{"model": "gpt-5.4"}, {}]}}, ["gpt-5.4", "gpt-5.5"]),
        ({"engines": {"claude": None}}, ["gpt-5.5", "gpt-5.5"]),
    ],
    ids=["two models", "one engine"],
)
def test_the_config_says_who_is_consulted(install, config, models):
    site = install(config=config)
    conclude(site)
    text = document(site, site.member.run("Who is there?", kind="consult", rounds=1))

    assert sorted(asked.model for asked in site.model.asked("Who is there?")) == models
    assert "**A:** codex ({}) · **B:** codex ({})".format(*models) in text
