"""The rollup: one row for each project, day and person. It outlives the runs that it counts."""

from datetime import date

from sqlalchemy import BigInteger, Column, Connection, Double, bindparam, func, select

from agent_runtime.core.schema import Id, Key, Record, Word, table
from agent_runtime.runs.run import Run
from approval_store import Person

usage_days = table(
    "usage_days",
    Column("project", Word, primary_key=True),
    Column("day", Word, primary_key=True),
    Column("person_id", Key, primary_key=True),
    Column("person_name", Key, nullable=False),
    Column("runs", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("unpriced_tokens", BigInteger, nullable=False),
    Column("cost_usd", Double),
)

# How much of a waiting run is in the rollup already. The row goes when the run finishes.
usage_counted = table(
    "usage_counted",
    Column("run_id", Id, primary_key=True),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("unpriced_tokens", BigInteger, nullable=False),
    Column("cost_usd", Double),
)

_OF_RUN = usage_counted.c.run_id == bindparam("run")
_COUNTED = select(usage_counted).where(_OF_RUN)
_REMEMBER = usage_counted.insert()
_FORGET = usage_counted.delete().where(_OF_RUN)
_ADD = (
    usage_days.update()
    .filter_by(project=bindparam("of"), day=bindparam("on"), person_id=bindparam("by"))
    .values(
        person_name=bindparam("name"),
        **{
            name: usage_days.c[name] + bindparam(f"more_{name}")
            for name in ("runs", "input_tokens", "output_tokens", "unpriced_tokens")
        },
        # A sum with NULL is NULL: whichever side is known stands, and two unknowns stay unknown.
        cost_usd=func.coalesce(
            usage_days.c.cost_usd + bindparam("more_cost_usd"),
            usage_days.c.cost_usd,
            bindparam("more_cost_usd"),
        ),
    )
)


class Spending(Record):
    runs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """The part of the cost that is known, or null if none is."""
    unpriced_tokens: int = 0
    """The tokens that `cost_usd` leaves out."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Spending") -> "Spending":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Spending(
            runs=self.runs + other.runs,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost_usd=round(sum(costs), 9) if costs else None,
            unpriced_tokens=self.unpriced_tokens + other.unpriced_tokens,
        )


def count(conn: Connection, run: Run, day: date) -> None:
    """Adds to that day what the run has spent since it was last counted."""
    row = conn.execute(_COUNTED, {"run": run.id}).first()
    if row:
        conn.execute(_FORGET, {"run": run.id})
    if run.state != "finished":
        so_far = run.report.usage.model_dump(exclude={"cached_tokens", "seconds"})
        conn.execute(_REMEMBER, {"run_id": run.id, **so_far})

    more = _spent_since(run, Spending.model_validate(row) if row else None)
    if more.runs or more.tokens or more.cost_usd:
        _add(conn, run.project, day.isoformat(), run.requester, more)


def move(conn: Connection, old: str, new: str) -> None:
    """Adds one project's days to another's, which may have some of the same."""
    for row in conn.execute(select(usage_days).filter_by(project=old)).all():
        person = Person(id=row.person_id, name=row.person_name)
        _add(conn, new, row.day, person, Spending.model_validate(row))
    conn.execute(usage_days.delete().filter_by(project=old))


def _add(conn: Connection, project: str, day: str, person: Person, more: Spending) -> None:
    amounts, where = more.model_dump(), {"of": project, "on": day, "by": person.id}
    added = {f"more_{name}": amount for name, amount in amounts.items()}
    if not conn.execute(_ADD, {**where, "name": person.name, **added}).rowcount:
        key = {"project": project, "day": day, "person_id": person.id}
        conn.execute(usage_days.insert(), {**key, "person_name": person.name, **amounts})


def by_person(conn: Connection, project: str, since: date) -> dict[str, tuple[Person, Spending]]:
    """Spending by person id, with the name that each person used last."""
    query = (
        select(usage_days)
        .where(usage_days.c.project == project, usage_days.c.day >= since.isoformat())
        .order_by(usage_days.c.day)
    )
    found: dict[str, tuple[Person, Spending]] = {}
    for row in conn.execute(query):
        person = Person(id=row.person_id, name=row.person_name)
        _, earlier = found.get(person.id, (person, Spending()))
        found[person.id] = person, earlier + Spending.model_validate(row)
    return found


def _spent_since(run: Run, counted: Spending | None) -> Spending:
    usage, before = run.report.usage, counted or Spending()
    cost = None if usage.cost_usd is None else usage.cost_usd - (before.cost_usd or 0)
    return Spending(
        # A hand-off costs tokens, but nobody asked for it.
        runs=int(counted is None and run.kind != "handoff"),
        input_tokens=usage.input_tokens - before.input_tokens,
        output_tokens=usage.output_tokens - before.output_tokens,
        cost_usd=cost,
        unpriced_tokens=usage.unpriced_tokens - before.unpriced_tokens,
    )
