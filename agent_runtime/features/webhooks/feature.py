from agent_runtime.execution.feature import Feature
from agent_runtime.features.webhooks import queues

FEATURE = Feature(reactions=[queues.queue_webhooks], loops=[queues.serve])
