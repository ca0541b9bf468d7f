"""Settings that do not prevent a start, but would not work as intended."""

from collections.abc import Iterator

from agent_runtime.cli.checks.findings import Finding, failed, from_error, warning
from agent_runtime.cli.checks.machine import runs_here
from agent_runtime.core.config import Config, Project
from agent_runtime.core.errors import SimdeongError
from agent_runtime.features.webhooks.sending import signing_key
from agent_runtime.machines.checks import preview
from agent_runtime.policy.scopes import scope_for
from agent_runtime.workflows.chat import configured_agent


def check(config: Config) -> Iterator[Finding]:
    for name, project in config.projects.items():
        yield from _scopes(name, project)
        yield from _environments(config, name, project)
        yield from _prices(config, name, project)
    yield from _previews(config)
    yield from _webhooks(config)


def _scopes(name: str, project: Project) -> Iterator[Finding]:
    for worker in project.workers:
        try:
            scope_for(project, worker)
        except SimdeongError as error:
            remedy = f"Correct projects.{name}.workers.{worker}. Until then, its runs are refused."
            yield failed("workers", str(error), remedy)


def _environments(config: Config, name: str, project: Project) -> Iterator[Finding]:
    for worker, settings in project.workers.items():
        key = f"projects.{name}.workers.{worker}"
        if not settings.checks:
            message = f"{worker} has no checks, so its changes reach approvers untested."
            yield warning("workers", message, f'Add checks = ["its test command"] to {key}.')
        for variable in settings.setup_secrets:
            if not config.environment.get(variable):
                message = f"{worker}'s setup needs {variable}, which is not set."
                remedy = f"Put it in .env, or remove it from {key}.setup_secrets."
                yield failed("workers", message, remedy)
        if settings.services and settings.network:
            message = (
                f"{worker} has `network = true`, so its services listen on this machine's own "
                "loopback, and runs collide on their ports."
            )
            yield warning("workers", message, f'In {key}, replace it with hosts = ["*"].')


def _prices(config: Config, name: str, project: Project) -> Iterator[Finding]:
    """Claude Code reports its own costs. Codex does not."""
    if project.budget.daily_usd is None and project.budget.person_daily_usd is None:
        return
    lead = configured_agent(config, project, None)
    agents = [lead, project.reviewer, *project.workers.values(), *(config.consult.agents or ())]
    usual = config.engine("codex").model
    models = {agent.model or usual or "" for agent in agents if agent and agent.engine == "codex"}
    for model in sorted(models - config.prices.keys()):
        what = model or "Codex's default model"
        message = f"{name}'s budget in dollars does not count {what}, which has no price."
        fix = f'Add [prices."{model}"]' if model else "Set engines.codex.model and give it a price"
        yield warning("budgets", message, f"{fix}, or set a budget in tokens.")


def _previews(config: Config) -> Iterator[Finding]:
    workers = [worker for each in config.projects.values() for worker in each.workers.values()]
    if any(worker.preview and runs_here(config, worker) for worker in workers):
        try:
            preview.require_tools(config)
        except SimdeongError as error:
            yield from_error("previews", error, "Correct that, or remove the workers' previews.")


def _webhooks(config: Config) -> Iterator[Finding]:
    for name, hook in config.webhooks.items():
        try:
            signing_key(config, hook)
        except SimdeongError as error:
            yield from_error("webhooks", error, f"Correct webhooks.{name}.secret_env.")
