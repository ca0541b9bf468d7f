"""Reads the config file again, and decides what of it a running runtime can take."""

from collections.abc import Iterator

from agent_runtime.core.config import Config, load_config
from agent_runtime.core.errors import ConfigError, Invalid
from agent_runtime.core.schema import Record
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import say
from agent_runtime.engines.launch import check_login
from agent_runtime.execution.renaming import Stranded
from agent_runtime.policy.scopes import scope_for

_FIXED_KEYS = ("data_dir", "listen", "database_url", "sandbox", "machines")
_FIXED_VARIABLES = ("SIMDEONG_DATABASE_URL", "DISCORD_TOKEN")
# A step must not see one repository or branch as it starts, and another as it pushes.
_FIXED_PROJECT_KEYS = ("repo", "branch")


class Reloaded(Record):
    changed: tuple[str, ...]
    """The keys and variables whose new values are now in force."""
    needs_restart: tuple[str, ...]
    """Those that have changed too, but keep their old values until the next start."""
    stranded: tuple[Stranded, ...] = ()


def read_again(current: Config) -> tuple[Config, Reloaded]:
    """Raises for any fault that the running config does not have too."""
    try:
        written = load_config(current.sources[0])
        Secrets(patterns=written.secret_patterns)
        if faults := sorted(set(_faults(written)) - set(_faults(current))):
            raise ConfigError("\n".join(faults))
    except ConfigError as error:
        raise refusal(error) from None
    usable = _with_fixed_values(written, current)
    return usable, Reloaded(
        changed=_differences(current, usable), needs_restart=_differences(usable, written)
    )


def refusal(fault: ConfigError) -> Invalid:
    return Invalid(say("refusal.bad_config", faults=fault.message), code="bad_config")


def _faults(config: Config) -> Iterator[str]:
    if not config.projects:
        yield "It has no project. Is the file empty, or cut short?"
    yield from worker_faults(config)
    for engine in config.engines:
        try:
            check_login(config, engine)
        except ConfigError as fault:
            yield f"engines.{engine}: {fault}"


def worker_faults(config: Config) -> Iterator[str]:
    for name, project in config.projects.items():
        for worker in project.workers:
            try:
                scope_for(project, worker)
            except Invalid as fault:
                yield f"projects.{name}.workers.{worker}: {fault}"


def _with_fixed_values(written: Config, current: Config) -> Config:
    projects = dict(written.projects)
    for name in projects.keys() & current.projects.keys():
        fixed = {key: getattr(current.projects[name], key) for key in _FIXED_PROJECT_KEYS}
        projects[name] = projects[name].model_copy(update=fixed)
    variables = {k: v for k, v in written.environment.items() if k not in _FIXED_VARIABLES}
    variables |= {k: v for k, v in current.environment.items() if k in _FIXED_VARIABLES}
    fixed = {key: getattr(current, key) for key in _FIXED_KEYS}
    usable = written.model_copy(update={**fixed, "projects": projects})
    return usable.with_environment(variables, *current.sources)


def _differences(old: Config, new: Config) -> tuple[str, ...]:
    """Names alone, since a value can be a secret."""
    settings = [{**each.model_dump(by_alias=True), **each.environment} for each in (old, new)]
    return tuple(_differing_keys(*settings))


def _differing_keys(old: dict[str, object], new: dict[str, object]) -> Iterator[str]:
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from (f"{key}.{inner}" for inner in _differing_keys(before, after))
        elif before != after:
            yield key
