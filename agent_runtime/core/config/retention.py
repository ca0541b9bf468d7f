"""How long things are kept. TOML's `inf` keeps them for good."""

from pydantic import PositiveFloat

from agent_runtime.core.config.base import Section


class Retention(Section):
    checkouts_hours: PositiveFloat = 24
    checkouts_gb: PositiveFloat = 10
    environments_gb: PositiveFloat = 20
    conversations_days: PositiveFloat = 30
    """An idle conversation's engine threads, and all its snapshots but the present one."""
    transcripts_days: PositiveFloat = 90
    events_days: PositiveFloat = 90
    deliveries_days: PositiveFloat = 30
    uploads_days: PositiveFloat = 7
