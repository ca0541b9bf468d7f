import sqlalchemy as sa

from migrations.parts import LONG_TEXT, SERIAL, create_index, create_table

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    create_table(
        "schedules",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("state", sa.String(64), nullable=False),
        sa.Column("request", LONG_TEXT, nullable=False),
        sa.Column("unmasked_prompt", LONG_TEXT),
        sa.Column("cron", sa.String(191)),
        sa.Column("timezone", sa.String(64), nullable=False),
        sa.Column("next_at", sa.BigInteger),
        sa.Column("waits_for", sa.String(40)),
        sa.Column("last_run_id", sa.String(40)),
        sa.Column("last_error", LONG_TEXT),
        sa.Column("place", LONG_TEXT),
        sa.Column("created_by", LONG_TEXT, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    create_index("schedules_by_due", "schedules", "waits_for", "state", "next_at")
    create_index("schedules_by_project", "schedules", "project", "seq")
