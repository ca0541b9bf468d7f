from agent_runtime.execution.feature import Feature
from agent_runtime.features.schedules import firing, routes

FEATURE = Feature(
    reactions=[firing.release_waiting_schedules, firing.post_schedule],
    loops=[firing.keep_time],
    routers=[routes.router],
)
