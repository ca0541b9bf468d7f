"""The time before which a queued run does not start."""

import sqlalchemy as sa

from migrations.parts import add_column

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    add_column("runs", sa.Column("not_before", sa.BigInteger))
