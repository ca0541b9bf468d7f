"""Connects a job to the proxy and to `setup`: its allowed hosts, and their transcript entries."""

from functools import cache

from agent_runtime.core.hosts import Address
from agent_runtime.core.sentences.recognizing import recognized
from agent_runtime.engines.proxy import Traffic, refusal
from agent_runtime.engines.sandbox import Finished
from agent_runtime.environments.setup import Watcher
from agent_runtime.execution.job import Job


def traffic(job: Job) -> Traffic:
    @cache  # Logs each address once, since package managers retry.
    def refused(address: Address) -> None:
        job.log("host", text=recognized(refusal(address), "output"))

    return Traffic(lambda: job.memo.hosts, refused)


def watcher(job: Job) -> Watcher:
    def waiting(command: str) -> None:
        job.begin_acting()
        job.show(f"$ {command}")

    def finished(command: str, done: Finished) -> None:
        job.log("setup", command=command, text=done.output, exit_code=done.exit_code)

    return Watcher(traffic(job), waiting, finished, lambda text: job.log("notice", text=text))
