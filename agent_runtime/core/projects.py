"""A project's name in the database, across all the tables that have a `project` column."""

from dataclasses import dataclass

from sqlalchemy import Connection, Table, select

from agent_runtime.core import events
from agent_runtime.core.events import DomainEvent, LogEntry
from agent_runtime.core.schema import metadata
from approval_store.tables import approvals


@dataclass
class ProjectRenamed(DomainEvent):
    """Reactions see the rows under the old name, and mend what a change of the column cannot."""

    type = "project.renamed"
    old: str
    new: str

    def entry(self) -> LogEntry:
        return LogEntry(self.new, data={"formerly": self.old})


def stored_names(conn: Connection) -> set[str]:
    """The projects that have any work. Only tables that can tell from an index are asked."""
    return {
        name
        for table in _tables()
        if any(index.columns[0].name == "project" for index in table.indexes)
        for name in conn.scalars(select(table.columns["project"]).distinct())
    }


def rename(conn: Connection, old: str, new: str) -> None:
    events.append(conn, ProjectRenamed(old, new))
    for table in _tables():
        conn.execute(table.update().filter_by(project=old).values(project=new))


def _tables() -> list[Table]:
    """Not the audit trail, which cannot be changed."""
    return [approvals, *(each for each in metadata.tables.values() if "project" in each.columns)]
