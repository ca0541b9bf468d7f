"""When an approval reminds its approvers, and a schedule's last error in each language."""

import sqlalchemy as sa
from alembic import op

from migrations.parts import LONG_TEXT, add_column, create_index

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    add_column("schedules", sa.Column("last_error_sentence", LONG_TEXT))
    add_column("approvals", sa.Column("remind_at", sa.BigInteger))
    create_index("approvals_by_reminder", "approvals", "state", "remind_at")

    # Cards that wait already are reminded too, with an eighth of their time left.
    created, expires = (sa.column(name, sa.BigInteger) for name in ("created_at", "expires_at"))
    approvals = sa.table("approvals", sa.column("state"), sa.column("remind_at"), created, expires)
    waiting = approvals.update().filter_by(state="pending")
    op.execute(waiting.values(remind_at=expires - (expires - created) // 8))
