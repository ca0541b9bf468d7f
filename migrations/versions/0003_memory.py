import sqlalchemy as sa

from migrations.parts import LONG_TEXT, SERIAL, create_index, create_table

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    create_table(
        "memory_blocks",
        sa.Column("id", SERIAL, primary_key=True, autoincrement=False),
    )
    create_table(
        "memory_entries",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False),
        sa.Column("kind", sa.String(64), nullable=False),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("conversation_id", sa.String(40)),
        sa.Column("run_id", sa.String(40)),
        sa.Column("thread_id", sa.String(40)),
        sa.Column("outcome", sa.String(64)),
        sa.Column("title", sa.String(191), nullable=False),
        sa.Column("text", LONG_TEXT, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
    )
    create_index("memory_by_conversation", "memory_entries", "conversation_id", "kind")
    create_table(
        "memory_postings",
        sa.Column("id", SERIAL, primary_key=True, autoincrement=False),
        sa.Column("bits", sa.BigInteger, nullable=False),
    )
