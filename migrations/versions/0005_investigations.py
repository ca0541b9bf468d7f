import sqlalchemy as sa

from migrations.parts import LONG_TEXT, SERIAL, create_index, create_table, make_append_only

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    create_table(
        "investigation_drafts",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("investigation_id", sa.String(40), nullable=False),
        sa.Column("batch", sa.String(40), nullable=False),
        sa.Column("piece", LONG_TEXT, nullable=False),
    )
    create_index(
        "investigation_drafts_by_investigation", "investigation_drafts", "investigation_id", "seq"
    )
    create_table(
        "investigation_entries",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("investigation_id", sa.String(40), nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("entry", LONG_TEXT, nullable=False),
        sa.Column("documents", LONG_TEXT, nullable=False),
        sa.UniqueConstraint("investigation_id", "number", name="investigation_entries_in_order"),
    )
    create_table(
        "investigations",
        sa.Column("seq", SERIAL, primary_key=True),
        sa.Column("id", sa.String(40), nullable=False, unique=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("conversation_id", sa.String(40), nullable=False, unique=True),
        sa.Column("title", sa.String(191), nullable=False),
        sa.Column("state", sa.String(64), nullable=False),
        sa.Column("run_id", sa.String(40)),
        sa.Column("updated_at", sa.BigInteger, nullable=False),
    )
    create_index("investigations_by_project", "investigations", "project", "seq")
    make_append_only("investigation_entries")
