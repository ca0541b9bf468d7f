"""Approval cards. All that a yes would allow is in the message's own text, or attached whole."""

from collections.abc import Sequence

from discord import ButtonStyle

from bot.card import CARD_LIMIT, Card, Upload, button, link_button
from bot.cards.land import land_body
from bot.cards.parts import dotted, fitted, lines, listed, offer_buttons, when, who
from bot.runtime import Json
from bot.strings import Words
from bot.text.markup import code, excerpt, fence, length, plain, quote, unfence, visible

_MAX_PINGS = 10


def approval_card(
    t: Words,
    approval: Json,
    approvers: Json,
    link: str | None = None,
    patch: str = "",
    files: Sequence[Upload] = (),
    task: str | None = None,
) -> Card:
    pending, kind, details = approval["state"] == "pending", approval["kind"], approval["details"]
    roles = list(approvers.get("roles") or [])[:_MAX_PINGS] if pending else []
    users = list(approvers.get("users") or [])[: _MAX_PINGS - len(roles)] if pending else []
    pings = " ".join([*(f"<@&{role}>" for role in roles), *(f"<@{user}>" for user in users)])
    top, bottom = _heading(t, approval, task), _standing(t, approval, pings)
    room = CARD_LIMIT - length(top) - length(bottom) - 3
    if kind == "land":
        # Once it is settled, the card is a record and can be brief.
        most = 10 if pending else 3
        body = fitted(lambda rows: land_body(t, details, patch, min(rows, most)), room)
    else:
        facts, exact = _request(t, kind, details)
        block, whole = _exactly(t, exact, f"{kind}.txt", room - length(facts) - 1)
        body, files = lines(block, facts), [*files, *whole]
    controls = [
        button(t("approval.approve"), f"approve:{approval['id']}", ButtonStyle.success),
        button(t("approval.deny"), f"deny:{approval['id']}", ButtonStyle.danger),
        *offer_buttons(t, details, ButtonStyle.secondary),
    ]
    return Card(
        lines(top, body, bottom),
        (controls if pending else []) + link_button(t("card.details"), link),
        files,
        ping_users=users,
        ping_roles=roles,
    )


def subject(approval: Json) -> str:
    """A few words that tell one approval from another in a list."""
    details = approval["details"]
    named = details.get("title") or details.get("command") or details.get("summary")
    listing = ", ".join(details.get("paths") or details.get("hosts") or [])
    return str(named or listing or approval["kind"])


def _heading(t: Words, approval: Json, task: str | None) -> str:
    details, state = approval["details"], approval["state"]
    kind = "override" if details.get("override") else approval["kind"]
    if state == "pending":
        title = f"### {t(f'approval.ask.{kind}')}"
    else:
        title = dotted(t(f"approval.state.{state}"), t(f"approval.kind.{approval['kind']}"))
    scope = " / ".join(filter(None, (approval["project"], None if task else details.get("worker"))))
    asked = t("approval.requester", person=who(approval["requester"]))
    return lines(title, f"-# {dotted(code(scope, 60), asked)}", task)


def _request(t: Words, kind: str, details: Json) -> tuple[str, str]:
    """The facts about a request, and the text that has to be shown exactly."""
    reason = quote(details.get("reason") or "", 200, 2)
    if kind == "command":
        cwd = details.get("cwd") and t("approval.cwd", cwd=code(details["cwd"]))
        rule = details.get("rule") and t("approval.rule", rule=code(details["rule"], 50))
        why = f"approval.why.{details.get('rule')}"
        return lines(t(why) if why in t else reason, dotted(cwd, rule)), details["command"]
    if kind in ("scope", "host"):
        asked = details["paths" if kind == "scope" else "hosts"]
        one_a_line = "\n".join(each.replace("\n", "⟨U+000A⟩") for each in asked)
        return lines(t(f"approval.{kind}"), reason), one_a_line
    return "", lines(details.get("title"), details.get("details") and f"\n{details['details']}")


def _exactly(t: Words, text: str, name: str, room: int) -> tuple[str, list[Upload]]:
    shown = visible(text)
    # The size does not follow `room` closely: an edit must not cut what was sent without a file.
    start, cut = excerpt(unfence(shown), min(700, max(room - 120, 40)), 15)
    if not cut:
        return fence(start), []
    note = t("approval.cut", count=f"{len(text):,}", name=code(name))
    return lines(fence(start), note), [Upload(name, shown.encode())]


def _standing(t: Words, approval: Json, pings: str) -> str:
    def vote(cast: Json) -> str:
        reason = cast.get("reason") and plain(cast["reason"], 80)
        return dotted(t(f"approval.vote.{cast['decision']}", person=who(cast["voter"])), reason)

    # The newest first: if there is a denial, it is that one.
    votes = listed(t, approval["votes"][::-1], vote, 3)
    if approval["state"] != "pending":
        return votes
    tally = t("approval.tally", have=len(approval["votes"]), need=approval["quorum"])
    expiry = t("approval.expires", when=when(approval["expires_at"]))
    return lines(votes, f"-# {dotted(pings, tally if approval['quorum'] > 1 else None, expiry)}")
