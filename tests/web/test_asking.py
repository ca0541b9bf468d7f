"""What a waiting run's page leads with, and the runs that it links to."""

import html
import re
import threading

import httpx
import pytest

from agent_runtime.demo.model import Ask, Call, Hold, Run, Say, Tokens
from tests.support.runtime import CHANNEL, MEMBER_ROLE
from tests.support.scripts import edits, hanging, plays, question_of, reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

SITE = {
    "project": {
        "self_approval": False,
        "land": "merge",
        "workers": {"kms-api": {"checks": ["test ! -e broken"], "approvers": ["admin"]}},
    }
}


def page_of(site, run, language="en"):
    url = site.member.ok("GET", f"/v1/runs/{run['id']}/link")["url"]
    response = httpx.get(url, headers={"Accept-Language": language}, trust_env=False, verify=False)
    return response.raise_for_status().text


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


def asked(site, run, language="en"):
    """All that comes between the title and the figures."""
    page = page_of(site, run, language)
    return words(page.partition("</h1>")[2].partition('<dl class="card facts">')[0])


def relatives(site, run):
    listed = page_of(site, run).partition('id="relatives"')[2].partition("</ul>")[0]
    return [words(each) for each in listed.split("<li>")[1:]]


def test_a_turn_that_waits_shows_each_thing_that_it_asks(site):
    steps = (
        Run("git push --force origin main"),
        Call("request_host", {"hosts": ["files.example.com"], "reason": "For <the> fixtures"}),
        Ask("Round <up>?", ["Up", "Down"]),
        Say("Done."),
    )
    run = site.member.start(plays(site, "ask away", *steps))

    command = site.member.pending(run)
    shown = asked(site, run)
    assert shown.startswith(
        f"Allow this command? git push --force origin main Rule {command['details']['rule']}"
    )
    assert (
        "Who may decide Anyone from lead, admin Those who asked for it cannot approve: member "
        "Approved so far Nobody Still needed 1 more from lead, admin "
        f"Deadline {command['expires_at'][:16].replace('T', ' ')} UTC "
        "Without a decision, the command is refused"
    ) in shown
    assert shown.endswith(f"POST /v1/approvals/{command['id']}/decision")
    site.lead.decide(command, "deny").raise_for_status()

    hosts = site.member.pending(run)
    assert "these hosts? files.example.com For <the> fixtures" in asked(site, run)
    site.lead.decide(hosts, "deny").raise_for_status()

    site.member.wait(run)
    question = question_of(site, run)
    assert asked(site, run).startswith(
        "The agent asks Round <up>? Up Down Who may answer Anyone from member, lead, admin Deadline"
    )
    assert "에이전트가 스스로 판단" in asked(site, run, "ko")
    site.member.ok("POST", f"/v1/questions/{question['id']}/answer", {"answers": ["Up"]})
    assert site.member.result(run)["usage"]["cut_short"] is False
    assert asked(site, run) == ""


def test_a_rename_counts_once_and_a_revision_says_what_became_of_a_file(site):
    moves = Run(r"mv app.py moved.py; printf '\0' > logo.bin")
    first = site.member.run(plays(site, "move it", moves, Say("Moved.")))
    assert asked(site, first).startswith("Land this change? 2 files")

    second = reply(site, first, plays(site, "no logo", Run("rm logo.bin"), Say("Gone.")))
    assert asked(site, second).startswith("Land this change? 1 file ")
    assert "last revision wallet-api/logo.bin deleted binary" in words(page_of(site, second))


def test_a_plan_leads_its_page_once(site):
    plan = {"title": "Split it", "steps": ["Cut it in two."], "paths": ["wallet-api/two.py"]}
    run = site.member.run(plays(site, "think", Call("propose_plan", plan), Say("So.")), plan=True)

    assert asked(site, run).startswith(
        "Start this plan? Split it Cut it in two. wallet-api/two.py In scope "
        "Who may decide Anyone from member, lead, admin Deadline"
    )
    assert 'href="#plan"' not in page_of(site, run)


@pytest.mark.both_databases
def test_the_link_leads_to_the_card_or_as_near_as_is_known(site):
    def link(run):
        return re.findall(r'href="https://discord.com/channels/([^"]+)', page_of(site, run))

    def post(subject, message_id):
        taken = site.bot.ok("POST", "/v1/deliveries/take", restart=True)["items"]
        (card,) = (each for each in taken if subject["id"] in each["payload"].values())
        sent = {"revision": card["revision"], "message_id": message_id}
        site.bot.ok("POST", f"/v1/deliveries/{card['id']}/ack", sent)

    by_api = site.member.start("from the API", extra_paths=["README.md"])
    post(site.member.pending(by_api), "71")
    assert asked(site, by_api).startswith("Allow changes to these paths? README.md")
    assert asked(site, by_api).endswith("Its card is in the project's Discord channel.")

    origin = {"channel_id": CHANNEL, "thread_id": "55", "guild_id": "9"}
    in_thread = site.person("42", MEMBER_ROLE).start("by whom?", worker=None, discord=origin)
    assert asked(site, in_thread).startswith("Which worker should do this? wallet-api kms-api")
    assert "Deadline None." in asked(site, in_thread)
    assert link(in_thread) == ["9/55"]
    post(question_of(site, in_thread), "72")
    assert link(in_thread) == ["9/55/72"]
    assert link(by_api) == [f"9/{CHANNEL}/71"]


@pytest.mark.both_databases
def test_the_runs_of_one_change_link_to_each_other_and_to_no_others(site):
    first = site.member.run(edits(site, "first try", "tried.py"))
    assert asked(site, first).startswith("Land this change? 1 file · Revision 1 Straight into main")
    aside = reply(site, first, plays(site, "why so?", Say("Because.")))
    second = reply(site, first, edits(site, "second try", "tried.py", "FEE = 3\n"))
    site.lead.decide(site.member.pending(second), "deny").raise_for_status()
    third = site.lead.ok("POST", f"/v1/runs/{second['id']}/reopen")
    site.admin.land(third)
    undo = site.member.wait(site.member.ok("POST", f"/v1/runs/{third['id']}/revert"))
    unrelated = reply(site, first, "something else", extra_paths=["README.md"])

    assert relatives(site, first) == ["Superseded by second try Denied"]
    assert relatives(site, second) == [
        "Supersedes first try Superseded",
        "Put up again in second try Landed",
    ]
    reopens, reverted = relatives(site, third)
    assert reopens == "Reopens second try Denied"
    assert re.fullmatch("A revert was asked for in .* Waiting for approval", reverted)
    assert relatives(site, undo) == ["Reverts second try Landed"]
    assert relatives(site, aside) == relatives(site, unrelated) == []


def test_an_override_says_so_and_links_to_the_run_that_failed(site):
    failed = site.member.run(edits(site, "break it", "broken"), worker="kms-api")
    override = site.member.wait(site.member.ok("POST", f"/v1/runs/{failed['id']}/override"))

    assert relatives(site, failed) == ["Put up to land anyway in break it Waiting for approval"]
    shown = asked(site, override)
    assert "It did not pass its evaluation" in shown
    assert "Still needed 1 more from lead, admin kms-api : 1 more from admin" in shown
    assert shown.endswith("Overrides the verdict of break it Failed")


def test_a_stopped_turn_leaves_its_usage_marked(site):
    run = hanging(site, "stop me", Run("true"))
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")

    assert site.member.result(run)["usage"]["cut_short"] is True
    assert "Tokens 110+ Cost Unknown The work was cut short" in words(page_of(site, run))


def test_a_cost_that_leaves_tokens_out_says_how_many(install):
    site, priced = install(), threading.Event()
    steps = Tokens(900, 100), Run("true"), Hold(priced), Say("Done.")
    run = site.member.start(plays(site, "half priced", *steps), kind="chat")
    eventually(lambda: "Tokens 1,000 Cost Unknown" in words(page_of(site, run)))
    site.configure({"prices": {"gpt-5.5": {"input": 100.0, "output": 100.0}}})
    site.admin.ok("POST", "/v1/reload")
    priced.set()

    assert site.member.result(run)["usage"]["unpriced_tokens"] == 1000
    assert "Cost $0.10+ The cost is partial: it leaves out 1,000" in words(page_of(site, run))
