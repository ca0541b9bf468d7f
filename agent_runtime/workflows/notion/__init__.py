"""Notion: `handover` says what a conversation's page holds, and `sync` takes it there."""

from agent_runtime.execution.feature import Feature
from agent_runtime.workflows.notion import sync

FEATURE = Feature(reactions=[sync.queue_notion_page], loops=[sync.serve])
