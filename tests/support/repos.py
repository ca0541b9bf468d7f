"""Real git repositories for tests."""

import os
import random
import string
import subprocess
from dataclasses import dataclass
from pathlib import Path

from agent_runtime.workspace.git import IDENTITY, NO_USER_CONFIG

MONOREPO = {
    ".gitignore": "__pycache__/\n*.log\nbuild/\n",
    "README.md": "# Payments\n",
    "contracts/wallet.yaml": "version: 1\n",
    "kms-api/keys.py": "ROTATION_DAYS = 90\n",
    "wallet-api/app.py": "FEE = 1\n",
}


class Link(str):
    """As a file's content: a symbolic link with this target."""


def git(folder, *arguments):
    """Runs git apart from this machine's config, and gives what it printed."""
    done = subprocess.run(
        ["git", *map(str, arguments)],
        cwd=folder,
        env={"PATH": os.environ["PATH"], **NO_USER_CONFIG, **IDENTITY},
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return os.fsdecode(done.stdout).rstrip("\n")


def write(folder, files):
    """Each value is text, bytes, a `Link`, or None to delete the file."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None or isinstance(content, Link):
            path.unlink(missing_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


@dataclass(frozen=True)
class Origin:
    """A team's repository: `path` is bare, and `clone` is where a colleague works."""

    path: Path
    clone: Path

    def commit(self, files, message="Change files"):
        """Pushes a colleague's commit to main."""
        if git(self.path, "branch", "--list", "main"):
            git(self.clone, "pull", "-q", "--ff-only", self.path, "main")
        write(self.clone, files)
        git(self.clone, "add", "--all", "--force")
        git(self.clone, "commit", "-q", "--allow-empty", "-m", message)
        git(self.clone, "push", "-q", self.path, "main")
        return self.head()

    def head(self, branch="main"):
        return git(self.path, "rev-parse", branch)

    def branches(self):
        return git(self.path, "branch", "--format=%(refname:short)").split()

    def read(self, path, revision="main"):
        return git(self.path, "show", f"{revision}:{path}")


def make_origin(folder, files=MONOREPO):
    origin = Origin(Path(folder, "origin.git"), Path(folder, "colleague"))
    Path(folder).mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "--template=", "-b", "main", "--bare", origin.path)
    git(folder, "init", "-q", "--template=", "-b", "main", origin.clone)
    origin.commit(files, "Start")
    return origin


def fake_secret(prefix="ghp_", length=36, alphabet=string.ascii_letters + string.digits):
    """Shaped like a real token, and the same on every run."""
    return prefix + "".join(random.Random(prefix).choices(alphabet, k=length))
