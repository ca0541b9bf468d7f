"""Ways to break a guarantee on purpose. The launcher applies them, so the product has no hook."""

import subprocess


def ignore_keys():
    from agent_runtime.runs import idempotency

    idempotency.once = lambda conn, owner, key, body, make: make()


def skip_approvals():
    from agent_runtime.engines.protocol import Permission
    from agent_runtime.execution.turn_handler import JobTurnHandler

    async def granted(self, *_):
        return Permission(True)

    JobTurnHandler.ask_approval = granted


def widen_the_guard():
    from agent_runtime.workspace import guard

    judge = guard.judge

    def lenient(repository, base, tree, scope, *rest):
        return judge(repository, base, tree, scope.granting(["**"]), *rest)

    guard.judge = lenient


def forget_sends():
    from bot.posting import Posting

    async def nothing(self, channel):
        return {}

    Posting._already_sent = nothing


def flatter_receipts():
    from agent_runtime.callbacks import receipts

    receipts._status = lambda ended_since: "received"


def leak_a_process():
    from agent_runtime.execution.pool import EnginePool

    keep = EnginePool.keep

    def leaking(self, *arguments):
        subprocess.Popen(["sleep", "600"])
        return keep(self, *arguments)

    EnginePool.keep = leaking


SABOTAGE = {
    "keys": ("runtime", ignore_keys),
    "gate": ("runtime", skip_approvals),
    "guard": ("runtime", widen_the_guard),
    "sends": ("bot", forget_sends),
    "receipts": ("runtime", flatter_receipts),
    "processes": ("runtime", leak_a_process),
}
