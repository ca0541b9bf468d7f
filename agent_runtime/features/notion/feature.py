from agent_runtime.execution.feature import Feature
from agent_runtime.features.notion import sync

FEATURE = Feature(reactions=[sync.queue_notion_page], loops=[sync.serve])
