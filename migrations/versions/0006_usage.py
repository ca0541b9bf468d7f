"""The usage rollup."""

import sqlalchemy as sa

from migrations.parts import create_table

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    create_table(
        "usage_counted",
        sa.Column("run_id", sa.String(40), primary_key=True),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("unpriced_tokens", sa.BigInteger, nullable=False),
        sa.Column("cost_usd", sa.Double),
    )
    create_table(
        "usage_days",
        sa.Column("project", sa.String(64), primary_key=True),
        sa.Column("day", sa.String(64), primary_key=True),
        sa.Column("person_id", sa.String(191), primary_key=True),
        sa.Column("person_name", sa.String(191), nullable=False),
        sa.Column("runs", sa.BigInteger, nullable=False),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("unpriced_tokens", sa.BigInteger, nullable=False),
        sa.Column("cost_usd", sa.Double),
    )
