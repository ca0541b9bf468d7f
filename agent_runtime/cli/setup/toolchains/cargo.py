"""Cargo, with its workspaces."""

from agent_runtime.cli.setup.toolchains.recipe import Recipe, globs
from agent_runtime.cli.setup.toolchains.source import Source, is_member, upwards

MANIFEST = "Cargo.toml"
_SETTINGS = (".cargo/config", ".cargo/config.toml", "rust-toolchain", "rust-toolchain.toml")


def recipe(source: Source, folder: str) -> Recipe:
    root = next((each for each in upwards(folder) if _in_workspace(source, each, folder)), folder)
    locked = " --locked" if source.has(root, "Cargo.lock") else ""
    whole = " --workspace" if "workspace" in source.table(folder, MANIFEST) else ""
    settings = [pattern for each in upwards(root) for pattern in globs(each, *_SETTINGS)]
    return Recipe(
        root=root,
        program="cargo",
        # Nothing is compiled ahead: Cargo trusts file times, which a shared cache does not keep.
        setup=[f"cargo fetch{locked}"],
        inputs=[f"**/{MANIFEST}", *globs(root, "Cargo.lock"), *settings],
        check=f"cargo test --offline{locked}{whole} --no-fail-fast",
        lockfiles=["Cargo.lock"],
    )


def _in_workspace(source: Source, root: str, folder: str) -> bool:
    """Unlisted packages count too: Cargo makes path dependencies members, and rejects the rest."""
    manifest = source.table(root, MANIFEST)
    excluded = [f"{each}/**" for each in manifest.table("workspace").texts("exclude")]
    listed = is_member(folder, root, manifest.table("workspace").texts("members"))
    return "workspace" in manifest and (listed or is_member(folder, root, ["**"], excluded))
