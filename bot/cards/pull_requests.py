"""What happens on a followed pull request, and the offers of its comments and failures."""

import re
from collections.abc import Sequence

from discord import ButtonStyle

from bot.card import CARD_LIMIT, Card, button
from bot.cards.parts import dotted, fitted, lines, listed, who
from bot.models import CiFailure, CiJob, Comment, Feedback, FollowedPull, PullOffer
from bot.strings import Strings
from bot.text.markup import code, fence, length, plain, quote, visible

_SAFE_URL = re.compile(r"https?://[\w.:/%?=&#+~@-]{1,300}", re.ASCII)
_LAST_LINE = 120


def name_of(pull: FollowedPull) -> str:
    return _link(f"#{pull.number}", pull.url) or f"#{pull.number}"


def notice(
    t: Strings, event: str, pull: FollowedPull, feedback: Sequence[Feedback], cause: str
) -> Card:
    if event == "turn_started":
        return Card(fitted(lambda rows: _turn(t, pull, feedback, rows)))
    if (key := f"pull.{event}") not in t:
        return Card(t("notice.unknown", code=plain(event)))
    text = t(key, pull=name_of(pull), count=len(feedback), cause=plain(cause, 600))
    if event == "conflicting" and not pull.conflicting:
        return Card(f"-# {t('pull.conflicted', pull=name_of(pull))}")
    if event == "conflicting":
        update = button(t("pull.update"), f"update:{pull.branch_id}", ButtonStyle.primary)
        return Card(text, [update])
    return Card(f"-# {text}" if event in ("answered", "failing") else text)


def status_line(t: Strings, pull: FollowedPull) -> str:
    return t("pull.status", pull=f"#{pull.number}", cause=plain(t.said(pull.problem), 120))


def offer_card(t: Strings, pull: FollowedPull, offer: PullOffer) -> Card:
    """It has each comment whole, since that is the text that the agent would get."""
    if offer.failure:
        subject = _failure(t, pull, offer.failure, 4)
    else:
        heading = t("pull.comments", pull=name_of(pull), count=len(offer.comments))
        whole = (lines(_byline(t, each), fence(_shown(each.body))) for each in offer.comments)
        subject = lines(heading, *whole)
    text = lines(subject, plain(t.said(offer.reason), 400))
    is_split = length(text) > CARD_LIMIT - _LAST_LINE
    if offer.state != "open":
        person = who(offer.settled_by) if offer.settled_by else ""
        ending = t(f"pull.offer.{offer.state}", person=person)
        return Card(lines(text, f"-# {ending}"), keeps_text=is_split)
    take = t("pull.offer.fix" if offer.failure else "pull.offer.take")
    controls = [
        button(take, f"pull_take:{offer.id}", ButtonStyle.primary),
        button(t("pull.offer.dismiss"), f"pull_dismiss:{offer.id}"),
    ]
    more = f"-# {t('pull.offer.more', count=offer.more)}" if offer.more else None
    return Card(lines(text, more), controls, keeps_text=is_split)


def _turn(t: Strings, pull: FollowedPull, feedback: Sequence[Feedback], rows: int) -> str:
    def brief(comment: Comment) -> str:
        return lines(_byline(t, comment), quote(comment.body, 40 + 20 * rows, 3))

    if all(each.offer_id for each in feedback):  # The thread has them already.
        return f"-# {t('pull.taken_up', pull=name_of(pull))}"
    if failure := feedback[0].failure:
        subject = _failure(t, pull, failure, rows)
    else:
        comments = [each.comment for each in feedback if each.comment]
        heading = t("pull.comments", pull=name_of(pull), count=len(comments))
        subject = lines(heading, listed(t, comments, brief, rows))
    return lines(subject, f"-# {t('pull.working')}")


def _failure(t: Strings, pull: FollowedPull, failure: CiFailure, rows: int) -> str:
    def line(job: CiJob) -> str:
        link = _link(t("pull.open"), job.url)
        return f"- {dotted(code(job.name, 60), plain(job.summary, 80), link)}"

    heading = t("pull.red", pull=name_of(pull), commit=code(failure.commit[:8]))
    return lines(heading, listed(t, failure.jobs, line, rows))


def _byline(t: Strings, comment: Comment) -> str:
    place = ":".join(str(each) for each in (comment.path, comment.line) if each)
    link = _link(t("pull.open"), comment.url)
    return dotted(code(comment.author, 40), place and code(place, 70), link)


def _shown(body: str) -> str:
    return visible(body.replace("\t", "    "))


def _link(label: str, url: str | None) -> str | None:
    """Anyone's CI can set an address, so one that could end the link is left out."""
    return f"[{label}](<{url}>)" if url and _SAFE_URL.fullmatch(url) else None
