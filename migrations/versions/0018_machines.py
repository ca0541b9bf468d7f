"""Machines' tokens, the machine that a conversation is on, and the machines that are drained."""

import sqlalchemy as sa

from migrations.parts import add_column, create_table

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    machine = sa.Column("machine", sa.Boolean, nullable=False, server_default=sa.false())
    add_column("tokens", machine)
    add_column("conversations", sa.Column("machine", sa.String(64)))
    create_table("drained_machines", sa.Column("name", sa.String(64), primary_key=True))
