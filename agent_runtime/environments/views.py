"""What a worker's commands see and reach. Its agent, its checks and its `setup` all start here."""

import posixpath
from dataclasses import replace

from agent_runtime.core.config import Worker
from agent_runtime.core.view import WORKSPACE, Mount, View

_VARIABLES = {
    "CI": "true",
    # Running the tests must not count as a change, in a repository that does not ignore bytecode.
    "PYTHONDONTWRITEBYTECODE": "1",
    # So uv has to compile it while installing, as pip does. Its cache is on another mount.
    "UV_COMPILE_BYTECODE": "1",
    "UV_LINK_MODE": "copy",
}
# `uv run` would build the project again, since its files have other dates than `setup` saw.
_OFFLINE = {"UV_NO_SYNC": "1"}


def worker_view(worker: Worker | None, cwd: str, mounts: tuple[Mount, ...]) -> View:
    """These mounts, with what the worker's config adds. One who only reads gets no services."""
    cwd = posixpath.normpath(f"{WORKSPACE}/{cwd}")
    if worker is None:
        return View(mounts, cwd)
    extra = tuple(Mount(path, str(path)) for path in worker.mounts)
    return View(
        (*mounts, *extra),
        cwd,
        env=_VARIABLES | worker.env,
        network=worker.network,
        hosts=worker.hosts,
        services=worker.services if any(mount.writable for mount in mounts) else (),
        offline_env=_OFFLINE if worker.setup else {},
    )


def setup_view(worker: Worker, cwd: str, mounts: tuple[Mount, ...]) -> View:
    view = worker_view(worker, cwd, mounts)
    network, hosts = view.network or worker.setup_network, (*view.hosts, *worker.setup_hosts)
    return replace(view, network=network, hosts=hosts, services=(), offline_env={})
