"""`doctor --run-checks`: runs each worker's `setup` and checks on the branch's head, like a run.

It works in a temporary folder, so a runtime may be running at the same time.
"""

import asyncio
import json
import re
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from pathlib import Path

from agent_runtime.cli.checks.findings import Finding, failed, from_error, ok, warning
from agent_runtime.cli.checks.machine import runs_here
from agent_runtime.core import causes
from agent_runtime.core.config import Config, Worker
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.hosts import Address
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import Sentence, first_few
from agent_runtime.core.storage import remove_tree
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.environments.provider import Environments
from agent_runtime.environments.setup import Setup, SetupFailed, Watcher
from agent_runtime.machines.checks.check_results import CheckResult
from agent_runtime.machines.checks.clean_checkout import CleanCheckout
from agent_runtime.machines.checks.commands import run_check
from agent_runtime.policy.scopes import Scope, scope_for
from agent_runtime.workflows.evaluation.explanation import cause_of_check
from agent_runtime.workspace.checkouts import Checkouts, copy_key
from agent_runtime.workspace.repository import Repository

# The first pattern that matches the output picks the remedy. `{key}` is the worker's config key.
_REMEDIES = {
    r"^The service `": "Correct {key}.services. One that never listens needs a `ready` command.",
    r"Simdeong refused the connection": "If it needs that host, add it to {key}.{hosts}.",
    r"Stopped at its limit|ran out of time": "Raise limits.check_seconds, or give it less to do.",
    r"command not found|: not found$|No interpreter found": (
        "Install that program on this machine, and start Simdeong with it on PATH. "
        "If it is one of the project's dependencies, install it in {key}.setup."
    ),
    r"(?i)certificate.verify.failed|UnknownIssuer|self.signed cert|local issuer": (
        "Name your CA's file in SSL_CERT_FILE, in .env or in Simdeong's environment."
    ),
    r"(?s)\AThe setup command.*\b(E?40[13]|Unauthorized)\b": (
        "Name the registry's token in {key}.setup_secrets."
    ),
    r"(?i)name resolution|resolve host|ENOTFOUND|EAI_AGAIN|dns error|not connect: |response 502": (
        "A host could not be reached. See that this machine reaches it, or set up a mirror."
    ),
    r"(?i)connection refused|ECONNREFUSED": (
        "It may need a server, such as a database. Start that in {key}.services."
    ),
    r"(?i)lockfile.*(needs to be updated|not up to date)|in sync": (
        "Lock again, and commit that. If uv objects only to your mirror, give it `--frozen`."
    ),
    r"Read-only file system": "Commands can write only to the checkout, ~ and /tmp.",
    r"No module named|Cannot find (module|package)": "Install what is missing in {key}.setup.",
    r"": (
        "Try it in a fresh clone on this machine. If it fails there too, mend the branch or the "
        "toolchain's version. If not, compare {key}.{setting} and its `env` with your CI job."
    ),
}


async def check(config: Config, starting: Callable[[str], None]) -> list[Finding]:
    """`starting` is called before each command, since they can take minutes."""
    found: list[Finding] = []
    folder = Path(tempfile.mkdtemp(dir=config.data_dir if config.data_dir.is_dir() else None))
    try:
        sandbox = Sandbox.of(config)
        setup = Setup(config, sandbox, Secrets(config.own_secrets, config.secret_patterns))
        checkouts = Checkouts(folder / "checkouts")
        environments = Environments(folder / "environments", setup, checkouts)
        for name, project in config.projects.items():
            repository = Repository.of(folder / "repositories" / name, project, config.environment)
            for each, worker in project.workers.items():
                checker = _WorkerCheck(environments, name, each, worker, starting)
                if not (worker.setup or worker.checks):
                    continue
                if runs_here(config, worker):
                    found += await checker.findings(repository, checkouts)
                else:
                    message = f"{each} works on other machines, so nothing of it was run here."
                    remedy = f"Try it there: `simdeong chat --project {name} --worker {each}`."
                    found.append(warning("checks", message, remedy))
    finally:
        await asyncio.to_thread(remove_tree, folder)
    return found


class _WorkerCheck:
    def __init__(
        self,
        environments: Environments,
        project: str,
        name: str,
        worker: Worker,
        starting: Callable[[str], None],
    ) -> None:
        self._environments, self._config = environments, environments.setup.config
        self._project, self._name, self._worker, self._starting = project, name, worker, starting
        self._key = f"projects.{project}.workers.{name}"
        self._reached: set[Address] = set()
        self._built = False

    async def findings(self, repository: Repository, checkouts: Checkouts) -> list[Finding]:
        found: list[Finding] = []
        key = copy_key()

        def notice(text: Sentence) -> None:
            remedy = "Have setup read the token from its variable, and write it nowhere."
            found.append(warning("setup", f"{self._name}: {text}", remedy))

        watcher = Watcher(waiting=self._building, notice=notice, reached=self._reached.add)
        try:
            cwd = scope_for(self._config.projects[self._project], self._name).cwd
            head = await repository.head()
            if cwd != "." and not await repository.is_folder(head, cwd):
                message = f"{self._name}: {cwd} is no folder on {repository.branch}."
                return [failed("setup", message, f"Correct {self._key}.cwd.")]
            checkout = await checkouts.open(repository, key, head, None, Scope(cwd=cwd))
            if checkout.warning:
                remedy = "Check the address, and that this user can fetch from it."
                found.append(warning("git", f"{self._name}: {checkout.warning}", remedy))
            async with aclosing(
                CleanCheckout(self._environments, self._worker, checkout, watcher)
            ) as copy:
                async for finding in self._steps(copy):
                    found.append(finding)
        except SetupFailed as error:
            message = f"{self._name}: `{self._worker.setup}`\n{causes.cause_of_error(str(error))}"
            found.append(failed("setup", message, self._remedy(str(error), "setup")))
        except SimdeongError as error:
            found.append(from_error("setup", f"{self._name}: {error}", "Mend that, and try again."))
        finally:
            await checkouts.release(key)
        return found

    async def _steps(self, copy: CleanCheckout) -> AsyncIterator[Finding]:
        worker, name = self._worker, self._name
        started = time.monotonic()
        if edited := await copy.set_up():
            message = f"{name}: setup changes {first_few(edited, 5)}. Agents will not see that."
            yield warning(
                "setup", message, "Commit the result, or have setup keep to its lockfile."
            )
        if worker.setup:
            for finding in self._of_setup(time.monotonic() - started):
                yield finding
        seconds, reported, changed = self._config.limits.check_seconds, False, []
        for command in worker.checks:
            self._starting(f"{name}: {command}")
            started = time.monotonic()
            result = await run_check(
                command, copy.run, copy.places(), worker.reports, seconds=seconds
            )
            yield self._of_check(result, time.monotonic() - started)
            reported |= result.reported is not None or result.failed
            changed += await copy.revert_changes()
        if worker.checks and worker.reports and not reported:
            message = f"{name}: no check wrote a file that `reports` names."
            yield warning("checks", message, f"Correct {self._key}.reports. It starts at the root.")
        if changed := list(dict.fromkeys(changed)):
            message = (
                f"{name}: the checks change {first_few(changed, 5)}, and so will an agent's run."
            )
            remedy = f"Add new files to .gitignore, or to projects.{self._project}.ignore."
            yield warning("checks", message, remedy)

    def _building(self, command: str) -> None:
        self._built = True
        self._starting(f"{self._name}: {command}")

    def _of_setup(self, seconds: float) -> Iterator[Finding]:
        worker, name = self._worker, self._name
        if not self._built:
            yield ok("setup", f"{name} shares the environment of an earlier worker.")
            return
        lines = [f"{name}: `{worker.setup}` took {seconds:.1f} s."]
        hosts = json.dumps(sorted(set(map(str, self._reached))))
        if self._environments.setup.sandbox.enabled and worker.setup_network:
            lines.append(
                f"To pin what it reached, replace `setup_network` with:\nsetup_hosts = {hosts}"
            )
        elif self._reached:
            lines.append(f"It reached {hosts}.")
        yield ok("setup", "\n".join(lines))
        if worker.setup_inputs is None:
            message = f"{name}: setup runs again for every change to any file."
            yield warning("setup", message, f"Name the files it reads in {self._key}.setup_inputs.")

    def _of_check(self, result: CheckResult, seconds: float) -> Finding:
        about = f"{self._name}: `{result.command}`"
        if result.failed or result.skipped:
            cause = cause_of_check(result, self._environments.setup.secrets.mask_words)
            return failed(
                "checks", f"{about} fails.\n{cause}", self._remedy(result.output, "checks")
            )
        cases = result.reported.cases if result.reported else ()
        passed = sum(case.outcome == "passed" for case in cases)
        return ok(
            "checks",
            f"{about} passes in {seconds:.1f} s"
            + (f". Tests passed: {passed:,}." if cases else "."),
        )

    def _remedy(self, output: str, setting: str) -> str:
        remedy = next(text for sign, text in _REMEDIES.items() if re.search(sign, output, re.M))
        hosts = "setup_hosts" if setting == "setup" else "hosts"
        return remedy.format(key=self._key, hosts=hosts, setting=setting)
