"""Changes and their revisions, suspected secrets, the landing queue, and voters' roles."""

import sqlalchemy as sa

from migrations.parts import LONG_TEXT, SERIAL, add_column, create_index, create_table

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    add_column("approvals", sa.Column("void_reason", LONG_TEXT))
    add_column("runs", sa.Column("queue_place", sa.Integer))
    create_table(
        "changes",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("conversation_id", sa.String(40), nullable=False),
        sa.Column("authors", LONG_TEXT, nullable=False),
        sa.Column("denials", LONG_TEXT, nullable=False),
        sa.Column("commit", sa.String(64)),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    create_index("changes_by_conversation", "changes", "conversation_id")
    create_table(
        "revisions",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("change_id", sa.String(40), nullable=False),
        sa.Column("approval_id", sa.String(40), nullable=False, unique=True),
        sa.Column("run_id", sa.String(40), nullable=False),
        sa.Column("tree", sa.String(64), nullable=False),
        sa.Column("repo", LONG_TEXT, nullable=False),
        sa.Column("details", LONG_TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    create_index("revisions_by_change", "revisions", "change_id")
    create_index("revisions_by_run", "revisions", "run_id")
    create_table(
        "suspects",
        sa.Column("id", sa.String(40), primary_key=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("run_id", sa.String(40), nullable=False),
        sa.Column("fingerprint", sa.String(64), nullable=False),
        sa.Column("shown", LONG_TEXT, nullable=False),
        sa.Column("waiver", LONG_TEXT),
    )
    create_index("suspects_by_project", "suspects", "project")
    create_table(
        "landing_queue",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("run_id", sa.String(40), nullable=False, unique=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("batch", sa.Integer, nullable=False),
        sa.Column("pushing", sa.Boolean, nullable=False),
        sa.Column("checked", LONG_TEXT),
    )
    create_index("landing_queue_by_project", "landing_queue", "project")
    create_table(
        "voter_roles",
        sa.Column("approval_id", sa.String(40), primary_key=True),
        sa.Column("voter_id", sa.String(191), primary_key=True),
        sa.Column("discord_roles", LONG_TEXT, nullable=False),
    )
