"""Sample projects whose dependencies really come from the package registries."""

import json
import os
import subprocess

from tests.support.repos import write

_NETWORK = ("CERT", "CA_BUNDLE", "PROXY", "INDEX", "REGISTRY")
NETWORK = {k: v for k, v in os.environ.items() if any(word in k.upper() for word in _NETWORK)}
"""How this machine reaches the registries."""


def locked(folder, files, lockfile, *command):
    """The files with their lockfile, made now: a kept one would name a registry's address."""
    write(folder, files)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return {**files, lockfile: (folder / lockfile).read_text()}


def npm_locked(folder, files):
    return locked(folder, files, "package-lock.json", "npm", "install", "--package-lock-only")


def package(name, **fields):
    return json.dumps({"name": name, "version": "1.0.0", "type": "module", **fields}, indent=2)
