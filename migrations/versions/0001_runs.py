"""Runs, conversations, approvals, deliveries and tokens."""

import sqlalchemy as sa
from alembic import op

from migrations.parts import LONG_TEXT, SERIAL, create_index, create_table, make_append_only

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_table(
        "approvals",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("run_id", sa.String(40)),
        sa.Column("kind", sa.String(64), nullable=False),
        sa.Column("state", sa.String(64), nullable=False),
        sa.Column("requester", LONG_TEXT, nullable=False),
        sa.Column("quorum", sa.Integer, nullable=False),
        sa.Column("binding", sa.String(191)),
        sa.Column("details", LONG_TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.Column("settled_at", sa.BigInteger),
    )
    create_index("approvals_by_expiry", "approvals", "state", "expires_at")
    create_index("approvals_by_kind", "approvals", "kind", "project")
    create_index("approvals_by_project", "approvals", "project")
    create_index("approvals_by_run", "approvals", "run_id", "project")
    create_index("approvals_by_state", "approvals", "state", "project")
    create_table(
        "attachments",
        sa.Column("id", sa.String(40), primary_key=True),
        sa.Column("owner", sa.String(191), nullable=False),
        sa.Column("name", sa.String(191), nullable=False),
        sa.Column("kind", sa.String(64), nullable=False),
        sa.Column("media_type", sa.String(64), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.String(64), nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    create_table(
        "audit",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("project", sa.String(64)),
        sa.Column("run_id", sa.String(40)),
        sa.Column("subject", sa.String(191), nullable=False),
        sa.Column("action", sa.String(64), nullable=False),
        sa.Column("actor", LONG_TEXT),
        sa.Column("details", LONG_TEXT, nullable=False),
    )
    create_index("audit_by_action", "audit", "action", "project")
    create_index("audit_by_project", "audit", "project")
    create_index("audit_by_run", "audit", "run_id", "project")
    create_index("audit_by_subject", "audit", "subject", "project")
    create_table(
        "conversations",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("parent_id", sa.String(40)),
        sa.Column("mode", sa.String(64), nullable=False),
        sa.Column("worker", sa.String(64)),
        sa.Column("title", sa.String(191), nullable=False),
        sa.Column("thread_id", sa.String(40), unique=True),
        sa.Column("place", LONG_TEXT),
        sa.Column("choice", LONG_TEXT, nullable=False),
        sa.Column("pins", LONG_TEXT, nullable=False),
        sa.Column("files", LONG_TEXT),
        sa.Column("created_by", LONG_TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("active_at", sa.BigInteger, nullable=False),
    )
    create_index("conversations_by_activity", "conversations", "active_at")
    create_index("conversations_by_parent", "conversations", "parent_id", "project")
    create_index("conversations_by_project", "conversations", "project")
    create_index("conversations_by_project_activity", "conversations", "project", "active_at")
    create_index("conversations_by_worker", "conversations", "worker", "project")
    create_table(
        "deliveries",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("slot", sa.String(191), nullable=False, unique=True),
        sa.Column("destination", sa.String(64), nullable=False),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("kind", sa.String(64), nullable=False),
        sa.Column("address", LONG_TEXT, nullable=False),
        sa.Column("payload", LONG_TEXT, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("leased", sa.Boolean, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("message_id", sa.String(191)),
        sa.Column("error", LONG_TEXT),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    create_index("deliveries_by_attempts", "deliveries", "attempts")
    create_index("deliveries_by_due", "deliveries", "destination", "due_at")
    create_table(
        "discord_cursors",
        sa.Column("place_id", sa.String(40), primary_key=True),
        sa.Column("message_id", sa.String(40), nullable=False),
    )
    create_table(
        "events",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("type", sa.String(64), nullable=False),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("conversation_id", sa.String(40)),
        sa.Column("run_id", sa.String(40)),
        sa.Column("data", LONG_TEXT, nullable=False),
    )
    create_index("events_by_conversation", "events", "conversation_id", "project")
    create_index("events_by_project", "events", "project")
    create_index("events_by_run", "events", "run_id", "project")
    create_table(
        "idempotency_keys",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("fingerprint", sa.String(64), nullable=False),
        sa.Column("subject", sa.String(40), nullable=False),
    )
    create_table(
        "notes",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("conversation_id", sa.String(40), nullable=False),
        sa.Column("text", LONG_TEXT, nullable=False),
        sa.Column("receipt_for", sa.String(40)),
    )
    create_index("notes_by_conversation", "notes", "conversation_id")
    create_table(
        "offers",
        sa.Column("id", sa.String(40), primary_key=True),
        sa.Column("run_id", sa.String(40), nullable=False),
        sa.Column("worker", sa.String(64), nullable=False),
        sa.Column("task", LONG_TEXT, nullable=False),
        sa.Column("paths", LONG_TEXT, nullable=False),
        sa.Column("diff", LONG_TEXT),
    )
    create_table(
        "questions",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("run_id", sa.String(40), nullable=False),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("kind", sa.String(64), nullable=False),
        sa.Column("state", sa.String(64), nullable=False),
        sa.Column("items", LONG_TEXT, nullable=False),
        sa.Column("answers", LONG_TEXT),
        sa.Column("answered_by", LONG_TEXT),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    create_index("questions_by_project", "questions", "project")
    create_index("questions_by_run", "questions", "run_id", "project")
    create_index("questions_by_state", "questions", "state", "project")
    create_table(
        "receipts",
        sa.Column("run_id", sa.String(40), primary_key=True),
        sa.Column("conversation_id", sa.String(40), nullable=False),
        sa.Column("resume_required", sa.Boolean, nullable=False),
        sa.Column("schedule_id", sa.String(40)),
        sa.Column("status", sa.String(64), nullable=False),
        sa.Column("origin_session", sa.String(40)),
        sa.Column("received_in_session", sa.String(40)),
        sa.Column("received_at", sa.BigInteger),
    )
    create_table(
        "runs",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("conversation_id", sa.String(40), nullable=False),
        sa.Column("parent_id", sa.String(40)),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("kind", sa.String(64), nullable=False),
        sa.Column("worker", sa.String(64)),
        sa.Column("state", sa.String(64), nullable=False),
        sa.Column("prompt", LONG_TEXT, nullable=False),
        sa.Column("unmasked_prompt", LONG_TEXT),
        sa.Column("attachments", LONG_TEXT, nullable=False),
        sa.Column("options", LONG_TEXT, nullable=False),
        sa.Column("requester", LONG_TEXT, nullable=False),
        sa.Column("roles", LONG_TEXT, nullable=False),
        sa.Column("scope", LONG_TEXT),
        sa.Column("place", LONG_TEXT),
        sa.Column("step", sa.String(64), nullable=False),
        sa.Column("held", sa.Boolean, nullable=False),
        sa.Column("supersedes", sa.Boolean, nullable=False),
        sa.Column("memo", LONG_TEXT, nullable=False),
        sa.Column("diff", LONG_TEXT),
        sa.Column("progress", LONG_TEXT, nullable=False),
        sa.Column("report", LONG_TEXT, nullable=False),
        sa.Column("result", LONG_TEXT),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("finished_at", sa.BigInteger),
    )
    create_index("runs_by_conversation", "runs", "conversation_id", "project")
    create_index("runs_by_held", "runs", "held")
    create_index("runs_by_kind", "runs", "kind", "project")
    create_index("runs_by_parent", "runs", "parent_id", "project")
    create_index("runs_by_project", "runs", "project")
    create_index("runs_by_state", "runs", "state", "project")
    create_index("runs_by_worker", "runs", "worker", "project")
    create_index("runs_in_line", "runs", "conversation_id", "state")
    create_table(
        "sessions",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("conversation_id", sa.String(40), nullable=False),
        sa.Column("live_in", sa.String(40), unique=True),
        sa.Column("parent_id", sa.String(40)),
        sa.Column("status", sa.String(64), nullable=False),
        sa.Column("engine", sa.String(64), nullable=False),
        sa.Column("thread", sa.String(191)),
        sa.Column("cwd", LONG_TEXT),
        sa.Column("model", sa.String(191)),
        sa.Column("usage_ratio", sa.Double, nullable=False),
        sa.Column("context_window", sa.Integer),
        sa.Column("briefing", LONG_TEXT),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    create_index("sessions_by_conversation", "sessions", "conversation_id")
    create_table(
        "snapshots",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("conversation_id", sa.String(40), nullable=False),
        sa.Column("run_id", sa.String(40), nullable=False),
        sa.Column("cause", sa.String(64), nullable=False),
        sa.Column("base", sa.String(64), nullable=False),
        sa.Column("tree", sa.String(64), nullable=False),
        sa.Column("fork", sa.String(64)),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    create_index("snapshots_by_conversation", "snapshots", "conversation_id", "seq")
    create_table(
        "tokens",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("name", sa.String(64), nullable=False),
        sa.Column("hash", sa.String(64), nullable=False, unique=True),
        sa.Column("roles", LONG_TEXT, nullable=False),
        sa.Column("bot", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger),
        sa.Column("revoked_at", sa.BigInteger),
    )
    create_table(
        "votes",
        sa.Column("approval_id", sa.String(40), primary_key=True),
        sa.Column("voter_id", sa.String(191), primary_key=True),
        sa.Column("voter_name", sa.String(191), nullable=False),
        sa.Column("decision", sa.String(64), nullable=False),
        sa.Column("reason", LONG_TEXT),
        sa.Column("at", sa.BigInteger, nullable=False),
    )
    create_table(
        "write_lock",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    )
    make_append_only("audit")
    op.execute("REPLACE INTO write_lock VALUES (1)")
