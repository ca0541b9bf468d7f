import pytest
from sqlalchemy import Column, Index, Integer, MetaData, Table

from agent_runtime.cli.tables import DECLARED
from agent_runtime.core import drift, migrate
from agent_runtime.core.errors import ConfigError
from migrations import HEAD


async def test_the_migrations_make_the_declared_schema(db):
    assert await db.read(migrate.revision) == HEAD
    assert await db.read(drift.differences, DECLARED) == []


async def test_the_comparison_sees_each_kind_of_difference(db):
    changed = MetaData()
    for table in (table for each in DECLARED for table in each.tables.values()):
        table.to_metadata(changed)
    runs = changed.tables["runs"]
    runs.c.kind.nullable = True
    runs.c.step.type = Integer()
    runs.append_column(Column("mood", Integer))
    Index("runs_by_step", runs.c.kind)
    Table("moods", changed, Column("id", Integer))
    changed.remove(changed.tables["votes"])

    found = "; ".join(await db.read(drift.differences, [changed]))
    for part in ("runs.kind", "runs.step", "runs.mood", "runs_by_step", "moods", "votes"):
        assert part in found


async def test_a_migration_that_was_cut_short_can_repeat(db):
    await db.transact(lambda c: c.exec_driver_sql("UPDATE alembic_version SET version_num='0006'"))
    await db.connected(migrate.upgrade)
    assert await db.read(drift.differences, DECLARED) == []


async def test_a_newer_database_is_refused(db):
    await db.transact(lambda c: c.exec_driver_sql("UPDATE alembic_version SET version_num='9999'"))
    with pytest.raises(ConfigError, match="newer Simdeong"):
        await db.connected(migrate.upgrade)
