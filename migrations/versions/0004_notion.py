import sqlalchemy as sa

from migrations.parts import create_table

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    create_table(
        "notion_copies",
        sa.Column("conversation_id", sa.String(40), primary_key=True),
        sa.Column("page_id", sa.String(40)),
        sa.Column("row_id", sa.String(40)),
        sa.Column("archive_id", sa.String(40)),
        sa.Column("archived_through", sa.BigInteger, nullable=False),
        sa.Column("synced_at", sa.BigInteger),
    )
