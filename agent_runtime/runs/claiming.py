"""Which queued runs start now."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, select

from agent_runtime.core.config import Config
from agent_runtime.runs import store
from agent_runtime.runs.questions import questions
from agent_runtime.runs.run import CARD_STEPS, REPLY, Run
from agent_runtime.runs.slots import Claimant, Slots
from agent_runtime.runs.store import runs

_Row = Row[*tuple[Any, ...]]
_RUNS = select(
    runs.c.id, runs.c.conversation_id, runs.c.project, runs.c.requester, runs.c.step, runs.c.state
)
# A hand-off goes first, so that no further turn fills the old context.
_QUEUED = _RUNS.filter_by(state="queued", not_before=None).order_by(
    runs.c.kind != "handoff", runs.c.seq
)
_ASKING = select(questions.c.run_id).filter_by(state="pending", kind="agent")
_IN_MID_STEP = _RUNS.filter_by(held=True).union_all(
    _RUNS.where(runs.c.id.in_(_ASKING), runs.c.held.is_(False))
)


def claim(
    conn: Connection,
    config: Config,
    slots: Slots,
    total: int,
    *,
    slotless: Collection[str],
    skip: Collection[str],
) -> list[Run]:
    """Starts the first queued run of each conversation that has none in the middle of a step.

    Runs at the `slotless` steps need no slot. The conversations and projects in `skip` start
    nothing. Nor does a project that has left the config, whose work waits for its return.
    """
    if not (queued := conn.execute(_QUEUED).all()):
        return []
    busy = conn.execute(_IN_MID_STEP).all()
    first: list[_Row] = []
    taken = {*skip, *(row.conversation_id for row in busy)}
    replying = {row.conversation_id for row in queued if row.step == REPLY}
    for row in queued:
        after_reply = row.step in CARD_STEPS and row.conversation_id in replying
        if row.conversation_id in taken or after_reply:
            continue
        taken.add(row.conversation_id)
        if row.project in config.projects and row.project not in skip:
            first.append(row)
    waiting = [_claimant(row) for row in first if row.step not in slotless]
    shared = slots.share(total, config.projects, _holders(busy, slotless), waiting)
    ids = [*(row.id for row in first if row.step in slotless), *(each.run_id for each in shared)]
    return [store.update(conn, store.get(conn, each), state="running", held=True) for each in ids]


def slots_in_use(conn: Connection, slotless: Collection[str]) -> int:
    return len(_holders(conn.execute(_IN_MID_STEP).all(), slotless))


def _holders(busy: Collection[_Row], slotless: Collection[str]) -> list[Claimant]:
    """A run gives its slot up while it waits for an answer."""
    return [_claimant(r) for r in busy if r.step not in slotless and r.state != "awaiting_input"]


def _claimant(row: _Row) -> Claimant:
    return Claimant(row.id, row.project, row.requester["id"])
