"""`[machines]`: Temporal, the machines of the running runtime, and what the workers ask of them."""

import ipaddress
from collections.abc import Iterator, Sequence

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from agent_runtime.cli.checks.database import sqlite_file
from agent_runtime.cli.checks.findings import Finding, failed, from_error, ok, warning
from agent_runtime.cli.client import Api
from agent_runtime.core import migrate
from agent_runtime.core.config import Config
from agent_runtime.core.config.machines import LOCAL, Machines
from agent_runtime.core.database import Database
from agent_runtime.core.errors import SimdeongError, Unavailable
from agent_runtime.core.sentences import first_few
from agent_runtime.machines.overview import MachineView, PoolView
from agent_runtime.machines.temporal import require_extra
from agent_runtime.tokens import store as tokens
from migrations import HEAD

_ADD_ONE = (
    "Make a token with `simdeong token create NAME --machine`, and start `simdeong machine` with "
    "it. Or set `local = true` under [machines]."
)
_NOT_READY = {
    "offline": (
        "Offline",
        "Start `simdeong machine` there, or read its log. If it is retired, revoke its token.",
    ),
    "cut_off": (
        "Cut off from Temporal",
        "Open the way from there to `machines.temporal`. The machine's log names the cause.",
    ),
    "drained": ("Drained", "`simdeong pool undrain NAME` puts one back."),
    "stopping": ("Stopping", "Start `simdeong machine` there again, once it has stopped."),
}


async def check(config: Config) -> list[Finding]:
    if (settings := config.machines) is None:
        return []
    remote = await _with_tokens(config)
    found = await _temporal(config, settings, remote)
    try:
        answer = Api.on_host(config.data_dir).ask("GET", "/v1/machines", seconds=10)
    except Unavailable:
        return [*found, *_of_stopped(config, settings, remote)]
    except SimdeongError as error:
        return [*found, from_error("machines", error, "See the runtime's log.")]
    return [*found, *of_running(config, PoolView.model_validate_json(answer))]


async def _with_tokens(config: Config) -> list[str] | None:
    """None if the database cannot say, which has a check of its own."""

    def names(conn: Connection) -> list[str] | None:
        return tokens.machine_names(conn) if migrate.revision(conn) == HEAD else None

    if (file := sqlite_file(config)) and not file.exists():
        return []
    try:
        db = Database(config.database)
        try:
            return await db.read(names)
        finally:
            await db.close()
    except (SimdeongError, DBAPIError):
        return None


async def _temporal(config: Config, settings: Machines, remote: list[str] | None) -> list[Finding]:
    try:
        require_extra()
        from agent_runtime.machines.temporal.client import Access, Temporal

        access = Access.of(config)
    except SimdeongError:
        return []  # It stops a start, so the essentials have named it.
    silent = structlog.wrap_logger(structlog.ReturnLogger())  # The report is all that is printed.
    if fault := await Temporal(access, "simdeong-doctor", silent).probe():
        probed = failed("temporal", fault, _remedy(fault, settings))
    else:
        has = f"has the namespace {access.namespace}, with standalone activities"
        probed = ok("temporal", f"{access.address} {has}.")
    return [probed, *of_address(access.address, access.tls, remote or ())]


def _remedy(fault: str, settings: Machines) -> str:
    if "enableStandalone" in fault:
        return "Upgrade Temporal, and turn that setting on in its dynamic config."
    if "not found" in fault:
        create = f"temporal operator namespace create --namespace {settings.namespace}"
        return f"Run `{create}`, or correct `machines.namespace`."
    return "Start Temporal, or correct `temporal` and the TLS and API key settings in [machines]."


def of_address(address: str, tls: bool, remote: Sequence[str]) -> Iterator[Finding]:
    if not _is_own_host(address.rpartition(":")[0]):
        if not tls:
            message = f"The connection to {address} has no TLS."
            yield warning("temporal", message, "Set `tls = true` or `tls_ca` under [machines].")
    elif remote:
        message = f"Machines ({first_few(remote, 5)}) look for {address} on their own hosts."
        remedy = "Unless they run here or have a tunnel, set an address that they can reach."
        yield warning("temporal", message, remedy)


def _is_own_host(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost"
    return address.is_loopback or address.is_unspecified


def _of_stopped(config: Config, settings: Machines, remote: list[str] | None) -> Iterator[Finding]:
    if remote != []:
        message = "No runtime is running, so the machines and their labels were not checked."
        yield warning("machines", message, "Start it, and run this again.")
    elif not settings.local:
        yield failed("machines", "No machine has a token, and this host takes no work.", _ADD_ONE)
    else:
        yield ok("machines", "Only this host takes work: no machine has a token.")
        own = MachineView(name=LOCAL, state="ready", drained=False, labels=settings.labels)
        yield from _labels(config, [own])


def of_running(config: Config, pool: PoolView) -> Iterator[Finding]:
    if problem := pool.temporal.problem:
        remedy = "It keeps trying. Restart it only if [machines] has changed since it started."
        yield failed("machines", f"The running runtime cannot use Temporal: {problem}", remedy)
    if ready := [each for each in pool.machines if each.state == "ready"]:
        yield ok("machines", f"Ready, with {pool.slots} slots in all: {_names(ready)}.")
    else:
        remedy = "Mend what is said of each, below." if pool.machines else _ADD_ONE
        yield failed("machines", "No machine is ready, so new work waits.", remedy)
    for why, (heading, remedy) in _NOT_READY.items():
        if those := [each for each in pool.machines if _why_not_ready(each) == why]:
            yield warning("machines", f"{heading}: {_names(those)}.", remedy)
    yield from _labels(config, ready)


def _why_not_ready(machine: MachineView) -> str:
    if machine.drained:
        return "drained"
    return "stopping" if machine.state in ("draining", "drained") else machine.state


def _labels(config: Config, ready: Sequence[MachineView]) -> Iterator[Finding]:
    for name, project in config.projects.items():
        for worker, settings in project.workers.items():
            asked = set(settings.runs_on)
            if asked and not any(asked.issubset(each.labels) for each in ready):
                flags = " ".join(f"--label {label}" for label in sorted(asked))
                yield failed(
                    "machines",
                    f"{worker}'s runs wait: no machine that is ready has all of its labels.",
                    f"Start `simdeong machine {flags}`, or correct "
                    f"projects.{name}.workers.{worker}.runs_on.",
                )


def _names(machines: Sequence[MachineView]) -> str:
    return str(first_few([each.name for each in machines], 10))
