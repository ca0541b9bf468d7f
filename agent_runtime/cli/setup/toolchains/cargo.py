"""Cargo, with its workspaces."""

from collections.abc import Iterator

from agent_runtime.cli.setup.toolchains.recipe import Recipe, globs
from agent_runtime.cli.setup.toolchains.source import Source, is_member, join, upwards

MANIFEST = "Cargo.toml"
_DEPENDENCIES = ("dependencies", "dev-dependencies", "build-dependencies")
_SETTINGS = (".cargo/config", ".cargo/config.toml", "rust-toolchain", "rust-toolchain.toml")


def recipe(source: Source, folder: str) -> Recipe:
    root = _root(source, folder)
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


def uses(source: Source, folder: str) -> Iterator[str]:
    root = _root(source, folder)
    manifest, top = source.table(folder, MANIFEST), source.table(root, MANIFEST)
    targets, patches = manifest.table("target"), top.table("patch")
    sections = [manifest, *map(targets.table, targets)]
    for table in (section.table(kind) for section in sections for kind in _DEPENDENCIES):
        for name in table:
            own = table.tables(name)
            at_root = [
                each for registry in patches for each in patches.table(registry).tables(name)
            ]
            if any(each.is_true("workspace") for each in own):
                at_root += top.table("workspace", "dependencies").tables(name)
            for start, entries in ((folder, own), (root, at_root)):
                yield from (join(start, each.text("path")) for each in entries if "path" in each)


def _root(source: Source, folder: str) -> str:
    return next((each for each in upwards(folder) if _in_workspace(source, each, folder)), folder)


def _in_workspace(source: Source, root: str, folder: str) -> bool:
    """Unlisted packages count too: Cargo makes path dependencies members, and rejects the rest."""
    manifest = source.table(root, MANIFEST)
    excluded = [f"{each}/**" for each in manifest.table("workspace").texts("exclude")]
    listed = is_member(folder, root, manifest.table("workspace").texts("members"))
    return "workspace" in manifest and (listed or is_member(folder, root, ["**"], excluded))
