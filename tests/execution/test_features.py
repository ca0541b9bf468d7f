"""A feature that the runtime has never heard of, under the real dispatcher and API."""

import asyncio
import re
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from agent_runtime.api.app import create_app
from agent_runtime.conversations.store import Files
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Conflict
from agent_runtime.core.schema import new_id
from agent_runtime.execution.endings import Finish
from agent_runtime.execution.feature import Feature, Step
from agent_runtime.execution.requests import Plan, RunKind
from agent_runtime.execution.run_checkout import RunCheckout
from agent_runtime.execution.runtime import Runtime
from agent_runtime.execution.service import running
from agent_runtime.features.catalog import FEATURES
from agent_runtime.runs import store as runs
from agent_runtime.runs.events import RunFinished
from agent_runtime.runs.run import Options
from agent_runtime.tokens import store as tokens
from agent_runtime.workflows.resuming import ask_again


class TallyOptions(Options):
    words: int


class Tally:
    """Counts a prompt's words. With `wait` in the prompt, it first waits for `go`."""

    def __init__(self, **rules):
        self.go, self.started, self.heard = asyncio.Event(), asyncio.Queue(), []
        self.feature = Feature(
            kinds=[RunKind("tally", self.plan)],
            steps=[Step("tally", self.count, **rules)],
            reactions=[self.hear],
        )

    def plan(self, conn, config, conversation, request):
        return Plan("tally", "tally", options=TallyOptions(words=len(request.prompt.split())))

    async def count(self, job):
        if "wait" in job.run.prompt:
            self.started.put_nowait(job.run.id)
            await self.go.wait()
        return Finish("succeeded", f"{TallyOptions.of(job.run).words} words")

    def hear(self, conn, runtime, event: RunFinished):
        self.heard.append(event.result.summary)


@asynccontextmanager
async def serving(folder, *more):
    settings = {
        "data_dir": folder,
        "limits": {"concurrent_runs": 1},
        "roles": {"member": {"can": ["run"]}},
        "projects": {"p": {"repo": "unused"}},
    }
    features = (*FEATURES, *(each.feature for each in more))
    runtime = Runtime(Config.model_validate(settings), features)
    async with running(runtime, features):
        token = await runtime.db.transact(tokens.issue, runtime.config, new_id("ada"), ["member"])
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(runtime, features)),
            base_url="http://runtime",
            headers={"Authorization": f"Bearer {token.secret}"},
        ) as api:
            api.runtime = runtime
            yield api


async def start(api, prompt):
    made = await api.post("/v1/runs", json={"project": "p", "kind": "tally", "prompt": prompt})
    return made.raise_for_status().json()["id"]


async def result(api, run_id):
    return (await api.get(f"/v1/runs/{run_id}?wait=60")).json()["result"]


async def test_a_new_kind_needs_only_its_feature(tmp_path):
    async with serving(tmp_path, tally := Tally()) as api:
        assert (await result(api, await start(api, "하나 둘 셋")))["summary"] == "3 words"
        (listed,) = (await api.get("/v1/runs?kind=tally")).json()["items"]
        schemas = (await api.get("/openapi.json")).json()["components"]["schemas"]

    assert (listed["options"], tally.heard) == ({"words": 3}, ["3 words"])
    assert "tally" in schemas["Run"]["properties"]["kind"]["enum"]
    assert "tally" in schemas["Conversation"]["properties"]["mode"]["enum"]
    assert "tally" in schemas["RunRequest"]["properties"]["kind"]["anyOf"][0]["enum"]


async def test_the_manuals_example_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    (example,) = re.findall(r"(?s)```python\n(.*?)```", page)
    exec(example, module := {"__name__": __name__})

    async with serving(tmp_path, SimpleNamespace(feature=module["FEATURE"])) as api:
        assert (await result(api, await start(api, "one two")))["summary"] == "2 words"


@pytest.mark.parametrize(
    "twin", [Feature(kinds=[RunKind("write")]), Feature(steps=[Step("write", None)])]
)
def test_a_name_that_is_taken_is_refused_at_the_start(tmp_path, twin):
    with pytest.raises(ValueError, match="named write"):
        Runtime(Config(data_dir=tmp_path), (*FEATURES, twin))


async def test_a_run_whose_step_does_not_exist_says_so(tmp_path):
    typo = Feature(kinds=[RunKind("tally", lambda *_: Plan("tally", "talyl"))])
    async with serving(tmp_path, SimpleNamespace(feature=typo)) as api:
        ended = await result(api, await start(api, "hi"))

    assert (ended["outcome"], ended["summary"]) == ("failed", "No feature has the step 'talyl'.")


async def test_a_kind_that_cannot_be_asked_for_is_refused(tmp_path):
    async with serving(tmp_path) as api:
        for route, more in (("runs", {}), ("schedules", {"cron": "0 9 * * *"})):
            for kind in ("tally", "handoff", "investigate", "lead", "", "x" * 500):
                body = {"project": "p", "kind": kind, "prompt": "hi", **more}
                answer = await api.post(f"/v1/{route}", json=body)
                assert (answer.status_code, answer.json()["detail"]) == (
                    422,
                    "kind: choose one of 'chat', 'code', 'write', 'consult', 'review'.",
                )
        assert (await api.get("/v1/runs?kind=tally")).status_code == 422


@pytest.mark.parametrize(("takes_slot", "state"), [(True, "queued"), (False, "running")])
async def test_a_step_says_whether_it_takes_a_slot(tmp_path, takes_slot, state):
    async with serving(tmp_path, tally := Tally(takes_slot=takes_slot)) as api:
        await start(api, "wait")
        await tally.started.get()
        # A run starts in the commit that queues it, if it can start at all.
        second = await start(api, "wait too")
        assert (await api.get(f"/v1/runs/{second}")).json()["state"] == state
        tally.go.set()
        assert (await result(api, second))["outcome"] == "succeeded"


async def test_a_step_says_whether_it_can_be_cancelled(tmp_path):
    tally = Tally(cancel_refusal=lambda: Conflict("It is counting.", code="counting"))
    async with serving(tmp_path, tally) as api:
        await start(api, "wait")
        run_id = await tally.started.get()
        refused = await api.post(f"/v1/runs/{run_id}/cancel")
        tally.go.set()

        assert (refused.status_code, refused.json()["code"]) == (409, "counting")
        assert (await result(api, run_id))["outcome"] == "succeeded"


@pytest.mark.parametrize(
    ("rules", "outcome", "resumable"),
    [
        ({}, "crashed", False),
        ({"resume": ask_again}, "crashed", True),
        ({"after_crash": "requeue"}, "succeeded", False),
    ],
)
async def test_a_step_says_what_a_crash_means(tmp_path, rules, outcome, resumable):
    async with serving(tmp_path, Tally()) as api:
        await result(api, run_id := await start(api, "one two"))
        db = api.runtime.db
        # The row as a killed runtime leaves it.
        left = {"state": "running", "held": True, "result": None}
        await db.transact(runs.update, await db.read(runs.get, run_id), **left)

    async with serving(tmp_path, Tally(**rules)) as api:
        ended = await result(api, run_id)
        assert (ended["outcome"], ended["resumable"]) == (outcome, resumable)
        if resumable:
            again = (await api.post(f"/v1/runs/{run_id}/resume")).json()
            assert (await result(api, again["id"]))["summary"] == "2 words"


async def test_saves_that_overlap_store_a_snapshot_once(tmp_path):
    class Saving(Tally):
        async def count(self, job):
            lease = SimpleNamespace(machine=SimpleNamespace(assume_unchanged=lambda key: None))
            await RunCheckout(job, lease, "key", None, Files(base="b", tree="t"), True).snapshot()
            await asyncio.gather(job.save(), job.save())
            return Finish("succeeded", job.conversation.id)

    async with serving(tmp_path, Saving()) as api:
        conversation_id = (await result(api, await start(api, "save")))["summary"]
        listed = await api.get(f"/v1/conversations/{conversation_id}/snapshots")
        assert [each["tree"] for each in listed.json()["items"]] == ["t"]
