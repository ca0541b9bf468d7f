"""The Discord user that a token's name is tied to."""

import sqlalchemy as sa

from migrations.parts import add_column

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    add_column("tokens", sa.Column("discord_user", sa.String(64)))
