"""A runtime in the test's own process, with no loop running: a run stays as the test leaves it."""

from contextlib import asynccontextmanager

from agent_runtime.core import migrate
from agent_runtime.core.config import Config
from agent_runtime.execution.admission import submit
from agent_runtime.execution.endings import Finish
from agent_runtime.execution.requests import RunRequest
from agent_runtime.execution.runtime import Runtime
from agent_runtime.features.catalog import FEATURES
from agent_runtime.policy.roles import Actor
from agent_runtime.runs import store as runs
from tests.support.runtime import CHANNEL, MEMBER_ROLE, WORKERS, merged

ADA = Actor(id="token:ada", name="ada", roles=("member",))
LEE = Actor(id="token:lee", name="lee", roles=("lead",))


class IdleRuntime(Runtime):
    async def ask(self, prompt, actor=ADA, **fields):
        request = RunRequest(**{"project": "payments", "kind": "chat", "prompt": prompt, **fields})
        return await self.db.transact(submit, self, actor, request)

    async def finish(self, run_id, summary="Done.", outcome="succeeded"):
        return await self.db.transact(
            lambda conn: self.end_run(conn, runs.get(conn, run_id), Finish(outcome, summary))
        )

    async def answered(self, prompt, summary="Done.", **fields):
        return await self.finish((await self.ask(prompt, **fields)).id, summary)


@asynccontextmanager
async def idle_runtime(folder, database_url=None, *, config=(), env=()):
    usual = {
        "data_dir": folder / "data",
        "database_url": database_url,
        "roles": {"member": {"discord_roles": [MEMBER_ROLE]}, "lead": {"can": ["run", "approve"]}},
        "projects": {
            "payments": {"repo": "unused.git", "channels": [CHANNEL], "workers": WORKERS},
            "payroll": {"repo": "unused.git", "members": ["lead"]},
        },
    }
    loaded = Config.model_validate(merged(usual, dict(config)), context={"folder": folder})
    runtime = IdleRuntime(loaded.with_environment(dict(env)), FEATURES)
    try:
        await runtime.db.connected(migrate.upgrade)
        yield runtime
    finally:
        await runtime.db.close()
