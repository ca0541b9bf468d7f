"""`simdeong apparmor`."""

import typer

app = typer.Typer()


@app.command()
def apparmor() -> None:
    """Print the AppArmor profile that the sandbox needs on Ubuntu 24.04 and later."""
    from agent_runtime.engines.apparmor import profile
    from agent_runtime.engines.sandbox import bubblewrap

    print(profile(bubblewrap()), end="")
