"""This machine: its config, secrets, engines, sandbox and disk."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agent_runtime.cli.checks.findings import Finding, failed, from_error, ok, warning
from agent_runtime.core.config import AgentChoice, Config, EngineName, Worker, load_config
from agent_runtime.core.config.load import env_path, load_environment, parse_config, read_text
from agent_runtime.core.config.mistakes import nearest
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.storage import Storage
from agent_runtime.engines import apparmor, cgroups
from agent_runtime.engines.launch import check_login
from agent_runtime.engines.limits import rlimit_binds
from agent_runtime.engines.sandbox import Sandbox, bubblewrap
from agent_runtime.machines.temporal import require_extra

_DISCORD_KEYS = {"channels", "discord_roles", "discord_users"}


async def essentials(path: Path) -> list[Finding]:
    """Checks what Simdeong needs in order to start, and reports every failure."""
    config, found = _config(path)
    try:
        environment = load_environment(path)
    except SimdeongError as error:
        found.append(from_error("secrets", error, "Correct that line."))
    else:
        if config is None or uses_discord(config.with_environment(environment)):
            found.append(_discord_token(environment, env_path(path)))
        if config:
            found += _engines(config.with_environment(environment))
            found += _temporal_client(config.with_environment(environment))
    if config:
        found += _data_dir(config.data_dir)
    if not shutil.which("git"):
        found.append(failed("git", "git is not on PATH.", "Install git."))
    return [*found, await _sandbox(config)]


def housekeeping(config: Config, path: Path) -> Iterator[Finding]:
    """Checks what does not prevent a start, but would cause trouble later."""
    keys = {config.engine(name).api_key_env for name in engines_in_use(config)}
    checked = keys | {project.github.token_env for project in config.projects.values()}
    checked |= {hook.secret_env for hook in config.webhooks.values()}
    checked |= {config.machines.api_key_env if config.machines else None}
    workers = [each for project in config.projects.values() for each in project.workers.values()]
    checked |= {variable for worker in workers for variable in worker.setup_secrets}
    for variable in sorted(set(config.secret_variables) - checked):
        if not config.environment.get(variable):
            message = f"{path} names {variable}, which is not set."
            yield warning("secrets", message, f"Put it in {env_path(path)}.")
    if (env := env_path(path)).is_file() and env.stat().st_mode & 0o007:
        yield warning("secrets", f"Every user may read {env}.", f"Run `chmod 600 {env}`.")
    free = shutil.disk_usage(_existing_part(config.data_dir)).free / 2**30
    message = f"{free:.1f} GB is free for {config.data_dir}."
    remedy = "Free some space, or shorten the times under [retention]."
    if free < 2:
        yield (failed if free < 0.5 else warning)("disk", message, remedy)
    else:
        yield ok("disk", message)
    if config.sandbox != "off" and config.works_locally:
        yield _limits(config)
        if apparmor.restricts() is False and not apparmor.survives_reboot(bubblewrap()):
            message = (
                "AppArmor's restriction of user namespaces is off, but may be on after a reboot."
            )
            yield warning("sandbox", message, str(apparmor.how_to_install()))


def loaded(path: Path) -> Config | None:
    with suppress(SimdeongError):
        return load_config(path)
    return None


def uses_discord(config: Config) -> bool:
    """False when there is no token, and the roles and projects have no key about Discord.

    An empty `channels` counts as such a key: `init` writes one for ids that are still to come.
    """
    sections = (*config.roles.values(), *config.projects.values())
    return (
        bool(config.environment.get("DISCORD_TOKEN", "").strip())
        or not config.roles
        or any(each.model_fields_set & _DISCORD_KEYS for each in sections)
    )


def runs_here(config: Config, worker: Worker) -> bool:
    """Whether the runtime's own host can be given this worker's setup and checks."""
    labels = config.machines.labels if config.machines else ()
    return config.works_locally and set(worker.runs_on).issubset(labels)


def engines_in_use(config: Config) -> list[EngineName]:
    agents: list[AgentChoice | None] = [*(config.consult.agents or ())]
    for project in config.projects.values():
        agents += [project.lead, project.reviewer, *project.workers.values()]
    names = {agent.engine for agent in agents if agent}
    names |= {writer.engine for writer in config.writers.values() if writer.engine}
    # A project with neither a lead nor a worker answers with the first engine that is set up.
    if not names or not all(each.lead or each.workers for each in config.projects.values()):
        names.add(next(iter(config.engines), "codex"))
    return sorted(names)


def _config(path: Path) -> tuple[Config | None, list[Finding]]:
    if not path.exists():
        remedy = "Run `simdeong init` at a terminal, or give it flags: `simdeong init --help`."
        return None, [failed("config", f"{path} does not exist.", remedy)]
    remedy = f"Correct it in {path}."
    try:
        config = parse_config(read_text(path), path)
    except SimdeongError as error:
        return None, [from_error("config", line, remedy) for line in str(error).splitlines()]
    try:
        Secrets((), config.secret_patterns)
    except SimdeongError as error:
        return config, [from_error("config", f"{path}: {error}", remedy)]
    return config, [ok("config", f"{path}, with {', '.join(config.projects) or 'no project'}.")]


def _discord_token(environment: Mapping[str, str], path: Path) -> Finding:
    if environment.get("DISCORD_TOKEN", "").strip():
        return ok("secrets", "DISCORD_TOKEN is set.")
    from agent_runtime.cli.discord_api import PORTAL  # It loads httpx, which `up` does without.

    remedy = f"Copy it from Bot > Reset Token at {PORTAL}, and put DISCORD_TOKEN=... in {path}."
    if close := nearest("DISCORD_TOKEN", (name for name in environment if environment[name]), 0.8):
        remedy = f"{close} is set: did you mean that? Rename it to DISCORD_TOKEN."
    return failed("secrets", "DISCORD_TOKEN is not set.", remedy)


def _engines(config: Config) -> Iterator[Finding]:
    for name in engines_in_use(config):
        try:
            check_login(config, name)
        except SimdeongError as error:
            yield from_error(name, error, f"Run `simdeong login {name}`.")
        else:
            settings = config.engine(name)
            how = settings.api_key_env or ("its base_url" if settings.base_url else "a saved login")
            yield ok(name, f"Installed, and uses {how}.")


def _temporal_client(config: Config) -> Iterator[Finding]:
    """Temporal itself need not answer for a start: work waits for it."""
    if config.machines:
        try:
            require_extra()
            from agent_runtime.machines.temporal.client import Access

            Access.of(config)
        except SimdeongError as error:
            yield from_error("temporal", error, "Correct that under [machines].")


def _data_dir(folder: Path) -> Iterator[Finding]:
    there = _existing_part(folder)
    if not (there.is_dir() and os.access(there, os.W_OK | os.X_OK)):
        remedy = "Give it to the user who runs Simdeong, or change `data_dir`."
        yield failed("disk", f"{there} is not a folder that this user can write.", remedy)


def _existing_part(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))


async def _sandbox(config: Config | None) -> Finding:
    if config and config.sandbox == "off":
        message = "It is off: agents can reach all that this user can, and have no limits."
        return warning("sandbox", message, 'Remove `sandbox = "off"`.')
    if config and not config.works_locally:
        return ok("sandbox", "This host takes no work. Each machine tries its own as it starts.")
    try:
        await Sandbox(True).check()
    except SimdeongError as error:
        return from_error("sandbox", error, "Reinstall Simdeong, which brings bubblewrap.")
    return ok("sandbox", "It starts.")


def _limits(config: Config) -> Finding:
    """A service has its own cgroup and user, so the running runtime is asked about, if any."""
    limits, running = config.limits, _runtime_process(config)
    process = running or Path("/proc/self")
    sizes = (
        f"Each sandbox gets {limits.sandbox_memory_mb} MB of memory, {limits.sandbox_processes} "
        f"processes, and {limits.sandbox_scratch_mb} MB in each of /tmp, ~ and /dev/shm."
    )
    who = "The running runtime" if running else "A runtime started from here"
    if root := cgroups.managed_by(running) if running else cgroups.delegated():
        return ok("limits", f"{sizes} {who} uses cgroups, in {root}.")
    if rlimit_binds(process.stat().st_uid):
        how = "it limits processes with an rlimit, and memory by measuring it"
    else:
        how = "it limits both by measuring them, since no rlimit fits root or a kernel before 5.14"
    return ok("limits", f"{sizes} {who} has no delegated cgroup: {how}.")


def _runtime_process(config: Config) -> Path | None:
    """The /proc folder of the process that holds the data directory's lock."""
    with suppress(OSError):
        inode = Storage(config.data_dir).lock.stat().st_ino
        held = rf"(?m)^\d+: FLOCK +\w+ +WRITE +(\d+) +\w+:\w+:{inode} "
        if holder := re.search(held, Path("/proc/locks").read_text()):
            return Path("/proc", holder[1]).resolve(strict=True)
    return None
