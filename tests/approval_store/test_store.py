from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

import approval_store
from approval_store import Person, Settled
from approval_store.tables import audit
from tests.support.databases import plain_engine

NOW = datetime(2026, 3, 1, 9, 0, 0, 123456, UTC)
LATER = NOW + timedelta(hours=1)


def person(name):
    return Person(id=f"token:{name}", name=name)


def create(conn, **fields):
    usual = {
        "project": "p",
        "run_id": None,
        "kind": "land",
        "requester": person("a"),
        "details": {},
    }
    return approval_store.create(conn, now=NOW, expires_at=LATER, **usual | fields)


@pytest.fixture
def engine(db, database_url):
    return plain_engine(database_url)


def test_a_record_comes_back_whole(engine):
    with engine.begin() as conn:
        made = create(conn, details={"command": "한글 🙂 " * 20_000})
    with engine.connect() as conn:
        assert approval_store.get(conn, made.id) == made
        assert approval_store.get(conn, made.id.upper()) is None


def test_it_never_commits(engine):
    with engine.connect() as conn:
        made = create(conn)
        conn.rollback()
        assert approval_store.get(conn, made.id) is None


def test_of_decisions_that_race_on_their_own_connections_one_wins(engine):
    with engine.begin() as conn:
        made = create(conn)

    def decide(number):
        decision = ("approve", "deny")[number % 2]
        try:
            with engine.begin() as conn:
                if conn.dialect.name == "sqlite":
                    conn.exec_driver_sql("BEGIN IMMEDIATE")
                held = approval_store.get(conn, made.id, locking=True)
                return approval_store.vote(conn, held, person(str(number)), decision, None, NOW)
        except Settled:
            return None

    with ThreadPoolExecutor(16) as pool:
        (winner,) = filter(None, pool.map(decide, range(16)))
    with engine.connect() as conn:
        assert approval_store.get(conn, made.id) == winner


def test_someone_who_approved_can_still_deny(engine):
    with engine.begin() as conn:
        made = create(conn, quorum=2)
        voted = approval_store.vote(conn, made, person("b"), "approve", None, NOW)
        denied = approval_store.vote(conn, voted, person("b"), "deny", "On second thought", NOW)

        assert (denied.state, denied.approvers) == ("denied", [])
        assert conn.scalars(select(audit.c.action)).all().count("approval.voted") == 2


def test_a_late_vote_fails_even_before_the_expiry_is_recorded(engine):
    with engine.begin() as conn:
        made = create(conn)
        with pytest.raises(Settled, match="expired"):
            approval_store.vote(conn, made, person("b"), "approve", None, LATER)

        assert approval_store.next_expiry(conn) == LATER
        assert approval_store.expire_due(conn, NOW) == []
        assert [each.state for each in approval_store.expire_due(conn, LATER)] == ["expired"]
        assert approval_store.next_expiry(conn) is None


@pytest.mark.parametrize("change", [audit.update().values(action="x"), audit.delete()])
def test_the_database_refuses_to_rewrite_the_audit_trail(engine, change):
    with engine.begin() as conn:
        create(conn)
        with pytest.raises(IntegrityError, match="append-only"):
            conn.execute(change)
