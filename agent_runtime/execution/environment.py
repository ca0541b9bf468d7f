"""Connects a job to `setup` and the proxy: its allowed hosts, and their transcript entries."""

from collections.abc import Sequence

from agent_runtime.core.hosts import Address
from agent_runtime.core.sentences import Sentence
from agent_runtime.core.sentences.recognizing import recognized
from agent_runtime.engines.proxy import refusal
from agent_runtime.engines.sandbox import Finished
from agent_runtime.execution.job import Job


class JobListener:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._refused: set[Address] = set()

    @property
    def granted_hosts(self) -> Sequence[str]:
        return self._job.memo.hosts

    def refused(self, address: Address) -> None:
        if address not in self._refused:  # Package managers retry.
            self._refused.add(address)
            self._job.log("host", text=recognized(refusal(address), "output"))

    def setup_started(self, command: str) -> None:
        self._job.begin_acting()
        self._job.show(f"$ {command}")

    def setup_ended(self, command: str, done: Finished) -> None:
        self._job.log("setup", command=command, text=done.output, exit_code=done.exit_code)

    def notice(self, text: Sentence) -> None:
        self._job.log("notice", text=text)

    def progress(self, text: Sentence) -> None:
        self._job.show(text)
