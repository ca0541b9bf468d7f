from sqlalchemy import Column, Index, Integer, MetaData, Table

from approval_store.columns import TABLE_OPTIONS, Id, Instant, Json, Key, LongText, Serial, Word

metadata = MetaData()

approvals = Table(
    "approvals",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Id, nullable=False, unique=True),
    Column("project", Word, nullable=False),
    Column("run_id", Id),
    Column("kind", Word, nullable=False),
    Column("state", Word, nullable=False),
    Column("requester", Json, nullable=False),
    Column("quorum", Integer, nullable=False),
    Column("binding", Key),
    Column("details", Json, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("expires_at", Instant, nullable=False),
    Column("settled_at", Instant),
    Column("void_reason", Json),
    # NULL if it gets no reminder, or has had it.
    Column("remind_at", Instant),
    Index("approvals_by_run", "run_id", "project"),
    Index("approvals_by_state", "state", "project"),
    Index("approvals_by_kind", "kind", "project"),
    Index("approvals_by_project", "project"),
    Index("approvals_by_expiry", "state", "expires_at"),
    Index("approvals_by_reminder", "state", "remind_at"),
    **TABLE_OPTIONS,
)

votes = Table(
    "votes",
    metadata,
    Column("approval_id", Id, primary_key=True),
    Column("voter_id", Key, primary_key=True),
    Column("voter_name", Key, nullable=False),
    Column("decision", Word, nullable=False),
    Column("reason", LongText),
    Column("at", Instant, nullable=False),
    **TABLE_OPTIONS,
)

# Triggers, made by the migration, refuse every update and delete of this table.
audit = Table(
    "audit",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("project", Word),
    Column("run_id", Id),
    Column("subject", Key, nullable=False),
    Column("action", Word, nullable=False),
    Column("actor", Json),
    Column("details", Json, nullable=False),
    Index("audit_by_run", "run_id", "project"),
    Index("audit_by_subject", "subject", "project"),
    Index("audit_by_action", "action", "project"),
    Index("audit_by_project", "project"),
    **TABLE_OPTIONS,
)
