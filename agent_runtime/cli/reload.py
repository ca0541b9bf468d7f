"""`simdeong reload`."""

import typer

from agent_runtime.cli.options import ConfigPath
from agent_runtime.core.errors import ConfigError, Invalid, Unavailable

app = typer.Typer()


@app.command()
def reload(config: ConfigPath = None) -> None:
    """Have the running runtime read simdeong.toml and .env again. No work is lost."""
    import httpx

    from agent_runtime.cli.checks.findings import as_text
    from agent_runtime.cli.checks.projects import of_stranded
    from agent_runtime.core.config import load_config
    from agent_runtime.core.storage import Storage
    from agent_runtime.execution.reloading import Reloaded, refusal

    try:
        storage = Storage(load_config(config).data_dir)
    except ConfigError as error:
        raise refusal(error) from None
    try:
        # Not the config's `listen`, which may be one of the edits.
        url, token = storage.address.read_text(), storage.bot_token.read_text().strip()
        headers = {"Authorization": f"Bearer {token}"}
        answer = httpx.post(f"{url}/v1/reload", headers=headers, timeout=300, trust_env=False)
    except (FileNotFoundError, httpx.TransportError):
        raise Unavailable(
            f"No runtime answers for {storage.root.parent}. Its next start reads the config. "
            "If you have changed `data_dir`, restart it."
        ) from None
    except OSError as error:
        raise Invalid(
            f"{error.filename}: {error.strerror}. Run this as the runtime's user."
        ) from None
    if not answer.is_success:
        raise Invalid(answer.json()["detail"])
    done = Reloaded.model_validate_json(answer.content)
    changed = ", ".join(done.changed)
    print(f"Applied the changes to {changed}" if changed else "Nothing new to apply.")
    if done.needs_restart:
        print(f"Only after a restart: {', '.join(done.needs_restart)}")
    if done.stranded:
        print(as_text(map(of_stranded, done.stranded)))
