"""The runtime, but a run is paused once as its turn ends, at the moment that its prompt names."""

import asyncio
import runpy

from agent_runtime.execution.session_agent import SessionAgent

WHILE_SAVING = "pause while the session is saved"
ONCE_ANSWERED = "pause once the step has the answer"

_run_turn, _take_request, _paused = SessionAgent._run_turn, SessionAgent.take_request, set()


def _pause(job, moment):
    if job.run.prompt.startswith(moment) and job.run.id not in _paused:
        _paused.add(job.run.id)
        job.pause()


async def run_turn(agent, *arguments):
    async def outlasting_the_turn(saving):
        _pause(agent._job, WHILE_SAVING)
        return await saving

    reply = await _run_turn(agent, *arguments)
    agent._saving = asyncio.create_task(outlasting_the_turn(agent._saving))
    return reply


async def take_request(agent, *preface):
    reply = await _take_request(agent, *preface)
    asyncio.get_running_loop().call_soon(_pause, agent._job, ONCE_ANSWERED)
    return reply


if __name__ == "__main__":
    SessionAgent._run_turn, SessionAgent.take_request = run_turn, take_request
    runpy.run_module("agent_runtime", run_name="__main__")
