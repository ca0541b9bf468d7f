"""How an upload's text may differ from the file that was sent."""

import sqlalchemy as sa

from migrations.parts import LONG_TEXT, add_column

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    add_column("attachments", sa.Column("warnings", LONG_TEXT))
