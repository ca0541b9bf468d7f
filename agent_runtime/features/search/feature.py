from agent_runtime.execution.feature import Feature
from agent_runtime.features.search import index, reactions, routes, tool

FEATURE = Feature(
    tools=[tool.SEARCH_MEMORY],
    reactions=[
        reactions.index_run,
        reactions.index_decision,
        reactions.index_pins,
        reactions.rebuild_index,
    ],
    loops=[lambda runtime: index.keep_up_to_date(runtime.db)],
    routers=[routes.router],
)
