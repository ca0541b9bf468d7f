"""Approval cards. All that is being approved is in the message's text, or attached in full."""

from collections.abc import Sequence

from discord import ButtonStyle
from msgspec import convert

from bot.card import CARD_LIMIT, Card, Upload, button, link_button
from bot.cards.land import land_body
from bot.cards.parts import dotted, fitted, lines, listed, offer_buttons, when, who
from bot.models import (
    Approval,
    Approvers,
    CommandDetails,
    ExternalDetails,
    HostDetails,
    LandDetails,
    ScopeDetails,
    Vote,
)
from bot.strings import Strings
from bot.text.markup import code, excerpt, fence, length, plain, quote, unfence, visible

Details = LandDetails | ScopeDetails | CommandDetails | HostDetails | ExternalDetails

_MAX_PINGS = 10
_DETAILS: dict[str, type[Details]] = {
    "land": LandDetails,
    "scope": ScopeDetails,
    "command": CommandDetails,
    "host": HostDetails,
    "external": ExternalDetails,
}


def details_of(approval: Approval) -> Details:
    """An unknown kind gets no card, since nobody may approve what the bot cannot show."""
    if approval.kind not in _DETAILS:
        raise LookupError(f"This bot cannot show a {approval.kind!r} approval. Update it.")
    return convert(approval.details, _DETAILS[approval.kind])


def approval_card(
    t: Strings,
    approval: Approval,
    approvers: Approvers | None,
    link: str | None = None,
    patch: str = "",
    files: Sequence[Upload] = (),
    task: str | None = None,
) -> Card:
    pending, details = approval.state == "pending", details_of(approval)
    roles = approvers.roles[:_MAX_PINGS] if approvers and pending else []
    users = approvers.users[: _MAX_PINGS - len(roles)] if approvers and pending else []
    pings = " ".join([*(f"<@&{role}>" for role in roles), *(f"<@{user}>" for user in users)])
    top, bottom = _heading(t, approval, details, task), _votes(t, approval, pings)
    room = CARD_LIMIT - length(top) - length(bottom) - 3
    if isinstance(details, LandDetails):
        # Once it is settled, the card is a record and can be brief.
        most = 10 if pending else 3
        body = fitted(lambda rows: land_body(t, details, patch, min(rows, most)), room)
    else:
        facts, exact = _request(t, details)
        block, whole = _exactly(t, exact, f"{approval.kind}.txt", room - length(facts) - 1)
        body, files = lines(block, facts), [*files, *whole]
    offers = details.offers if isinstance(details, LandDetails) else []
    controls = [
        button(t("approval.approve"), f"approve:{approval.id}", ButtonStyle.success),
        button(t("approval.deny"), f"deny:{approval.id}", ButtonStyle.danger),
        *offer_buttons(t, offers, ButtonStyle.secondary),
    ]
    return Card(
        lines(top, body, bottom),
        (controls if pending else []) + link_button(t("card.details"), link),
        files,
        ping_users=users,
        ping_roles=roles,
    )


def subject(approval: Approval) -> str:
    """A short label that distinguishes an approval in a list."""
    match details_of(approval):
        case LandDetails(title=title, summary=summary):
            named = title or summary
        case ExternalDetails(title=text) | CommandDetails(command=text):
            named = text
        case ScopeDetails(paths=asked) | HostDetails(hosts=asked):
            named = ", ".join(asked)
    return named or approval.kind


def worker_of(details: Details) -> str | None:
    return None if isinstance(details, CommandDetails | ExternalDetails) else details.worker


def _heading(t: Strings, approval: Approval, details: Details, task: str | None) -> str:
    kind = "override" if isinstance(details, LandDetails) and details.override else approval.kind
    if (state := approval.state) == "pending":
        title = f"### {t(f'approval.ask.{kind}')}"
    else:
        title = dotted(t(f"approval.state.{state}"), t(f"approval.kind.{approval.kind}"))
    scope = " / ".join(filter(None, (approval.project, None if task else worker_of(details))))
    asked = t("approval.requester", person=who(approval.requester))
    return lines(title, f"-# {dotted(code(scope, 60), asked)}", task)


def _request(
    t: Strings, details: ScopeDetails | CommandDetails | HostDetails | ExternalDetails
) -> tuple[str, str]:
    """The facts about a request, and the text that has to be shown exactly."""
    if isinstance(details, ExternalDetails):
        return "", lines(details.title, details.details and f"\n{details.details}")
    reason = quote(details.reason, 200, 2)
    if isinstance(details, CommandDetails):
        cwd = details.cwd and t("approval.cwd", cwd=code(details.cwd))
        rule = details.rule and t("approval.rule", rule=code(details.rule, 50))
        why = f"approval.why.{details.rule}"
        return lines(t(why) if why in t else reason, dotted(cwd, rule)), details.command
    if isinstance(details, ScopeDetails):
        meaning, asked = t("approval.scope"), details.paths
    else:
        meaning, asked = t("approval.host"), details.hosts
    return lines(meaning, reason), "\n".join(each.replace("\n", "⟨U+000A⟩") for each in asked)


def _exactly(t: Strings, text: str, name: str, room: int) -> tuple[str, list[Upload]]:
    shown = visible(text)
    # Mostly a fixed size: an edit attaches no file, so it must not cut what was first sent whole.
    start, cut = excerpt(unfence(shown), min(700, max(room - 120, 40)), 15)
    if not cut:
        return fence(start), []
    note = t("approval.cut", count=f"{len(text):,}", name=code(name))
    return lines(fence(start), note), [Upload(name, shown.encode())]


def _votes(t: Strings, approval: Approval, pings: str) -> str:
    def vote(cast: Vote) -> str:
        reason = cast.reason and plain(cast.reason, 80)
        return dotted(t(f"approval.vote.{cast.decision}", person=who(cast.voter)), reason)

    # Newest first, so that a denial, which is always the last vote, is shown.
    votes = listed(t, approval.votes[::-1], vote, 3)
    if approval.state != "pending":
        return votes
    tally = t("approval.tally", have=len(approval.votes), need=approval.quorum)
    expiry = t("approval.expires", when=when(approval.expires_at))
    return lines(votes, f"-# {dotted(pings, tally if approval.quorum > 1 else None, expiry)}")
