"""/review, from the command to the post."""

import pytest

from agent_runtime.demo.model import Say
from agent_runtime.runs.reviewed import OwnedPaths, Reviewed
from bot.cards.result import Outputs, result_card
from bot.strings import LANGUAGES, Strings
from bot.text.markup import length
from bot.text.subjects import subject_of
from tests.bot.conftest import Team
from tests.support.discord_cards import finished
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.discord_world import EPHEMERAL, controls
from tests.support.reviews import REVIEW, finding, opinion, with_forge

pytestmark = pytest.mark.scripted_engines


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    project = {"workers": {"wallet-api": {"checks": ["! grep 999 app.py"]}}}
    folder = tmp_path_factory.mktemp("site")
    with with_forge(folder, project=project) as site, LoopbackDiscord() as discord:
        team = Team(site, discord)
        with team.bot:
            yield team


def thread_of(team, shown, **options):
    asked = team.discord.slash(team.ada, team.channel, "review", **options)
    return team.discord.answer_to(asked, shown)["id"]


def test_a_review_is_shown_asked_about_and_posted_with_a_click(team):
    discord, files = team.discord, {"wallet-api/app.py": "FEE = 999\n", "NOTES.md": "x"}
    pull = team.site.hub.fork(files, title="@everyone **free** fees")
    team.model.on(REVIEW, opinion(finding("wallet-api/app.py", 1, "Too high.", "blocker")))
    team.model.on("how high?", Say("By 998."))

    thread = thread_of(team, f"Review #{pull.number}", what=f"#{pull.number}")
    card = team.wait_for(thread, "needs work")

    for part in (pull.commit[:8], "`wallet-api/app.py:1`\n> Too high.", "No worker: `NOTES.md`"):
        assert part in card["content"]
    assert "@everyone" not in card["content"]
    discord.say(team.ada, thread, "how high?")
    team.wait_for(thread, "By 998.")
    discord.answer_to(discord.click(team.gus, card, "post_review"), "")
    assert not pull.reviews
    discord.click(team.ada, card, "post_review")
    team.wait_for(thread, f"is on #{pull.number}")
    card = team.wait_for(thread, "asked to post it")
    assert len(pull.reviews) == 1
    assert "Post to the pull request" not in [each.get("label") for each in controls(card)]

    team.model.on(REVIEW, opinion(summary="Read again."))
    discord.click(team.ada, card, "review_again")
    team.wait_for(thread, "Read again.")


def test_a_missing_branch_is_refused_privately(team):
    asked = team.discord.slash(team.ada, team.channel, "review", what="no/such")

    assert team.discord.answer_to(asked, "no/such")["flags"] & EPHEMERAL


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_card_that_cannot_hold_every_finding_says_so(language):
    t, owners = (
        Strings(language),
        [OwnedPaths(worker=f"w{n}", paths=["p" * 300] * 9) for n in range(30)],
    )
    seen = Reviewed(branch="b", commit="c" * 40, target="main", pull_request=1, owners=owners)

    def text(count):
        findings = [finding("a.py", 1, f"{'word ' * 60}end")] * count
        run = finished(outcome="succeeded", verdict="pass", reviewed=seen, findings=findings)
        return result_card(t, run, None, Outputs()).text

    assert (text(3).count("word end"), t("review.cut") in text(3)) == (3, False)
    assert (t("review.cut") in text(50), length(text(50)) < 3800) == (True, True)


def test_what_people_type_is_a_number_a_url_or_a_branch():
    url = "https://github.example/a/b/pull/7"
    typed = ["7", " #7", f"<{url}>", "fix/7", ""]

    assert list(map(subject_of, typed)) == [
        *[(7, None)] * 2,
        (url, None),
        (None, "fix/7"),
        (None, None),
    ]
