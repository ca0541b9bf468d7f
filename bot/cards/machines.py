"""The pool of machines, as `/status` shows it."""

from bot.cards.lists import small
from bot.cards.parts import dotted, lines, listed
from bot.models import MachineView, PoolView
from bot.strings import Strings
from bot.text.markup import code, plain

# What needs attention comes first, since a long list is cut.
_ORDER = {"cut_off": 0, "offline": 1, "draining": 2, "ready": 3}


def pool_lines(t: Strings, pool: PoolView, rows: int) -> str:
    waiting = t("pool.waiting", count=pool.waiting) if pool.waiting else None
    slots = t("pool.slots", busy=pool.busy, count=pool.slots) if pool.slots else None
    machines = sorted(pool.machines, key=lambda each: (each.drained, _ORDER.get(each.state, 4)))
    return lines(
        dotted(t("pool.title"), slots, waiting),
        _hindrance(t, pool),
        listed(t, machines, lambda each: _machine(t, each), rows),
    )


def _hindrance(t: Strings, pool: PoolView) -> str | None:
    if not pool.temporal.reachable:
        return f"{t('pool.no_temporal')} {plain(pool.temporal.problem or '', 120)}".rstrip()
    return None if pool.slots else t("pool.none_ready")


def _machine(t: Strings, machine: MachineView) -> str:
    offline, key = machine.state == "offline", f"pool.state.{machine.state}"
    return small(
        code(machine.name, 32),
        t(key) if key in t else plain(machine.state, 20),
        t("pool.state.drained") if offline and machine.drained else None,
        None if offline else f"{machine.busy}/{machine.slots}",
        code(", ".join(machine.labels), 40) if machine.labels else None,
    )
