"""`simdeong reload`."""

import typer

from agent_runtime.cli.options import ConfigPath
from agent_runtime.core.errors import ConfigError, Unavailable

app = typer.Typer()


@app.command()
def reload(config: ConfigPath = None) -> None:
    """Have the running runtime read simdeong.toml and .env again. No work is lost."""
    from agent_runtime.cli.checks.findings import as_text
    from agent_runtime.cli.checks.projects import of_stranded
    from agent_runtime.cli.client import Api
    from agent_runtime.core.config import load_config
    from agent_runtime.execution.reloading import Reloaded, refusal

    try:
        data_dir = load_config(config).data_dir
    except ConfigError as error:
        raise refusal(error) from None
    try:
        answer = Api.on_host(data_dir).ask("POST", "/v1/reload", seconds=300)
    except Unavailable:
        raise Unavailable(
            f"No runtime answers for {data_dir}. Its next start reads the config. "
            "If you have changed `data_dir`, restart it."
        ) from None
    done = Reloaded.model_validate_json(answer)
    changed = ", ".join(done.changed)
    print(f"Applied the changes to {changed}" if changed else "Nothing new to apply.")
    if done.needs_restart:
        print(f"Only after a restart: {', '.join(done.needs_restart)}")
    if done.stranded:
        print(as_text(map(of_stranded, done.stranded)))
