from agent_runtime.execution.feature import Feature
from agent_runtime.features.usage import budgets, reactions, routes

FEATURE = Feature(
    guards=[budgets.guard],
    reactions=[reactions.count_usage, reactions.move_usage],
    routers=[routes.router],
)
