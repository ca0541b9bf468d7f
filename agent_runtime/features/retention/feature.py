from agent_runtime.execution.feature import Feature
from agent_runtime.features.retention import checkouts, idle, sweep

FEATURE = Feature(
    loops=[
        idle.release_checkouts,
        checkouts.release_untouched,
        checkouts.keep_under_cap,
        sweep.serve,
    ],
    reactions=[checkouts.wake_checkout_cleanup],
)
