"""A real runtime process on a real repository, with a scripted model."""

import fnmatch
import json
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from agent_runtime.core.config import Config
from agent_runtime.demo.model import ScriptedModel
from agent_runtime.demo.ports import reserved_port
from agent_runtime.tokens import store as tokens
from tests.support import launcher
from tests.support.databases import plain_engine
from tests.support.machines import Machine
from tests.support.repos import MONOREPO, make_origin
from tests.support.waiting import eventually

CHANNEL = "333333333333333333"
MEMBER_ROLE = "111111111111111111"
LEAD_ROLE = "222222222222222222"
CACHE = Path(sys.prefix, "cache")
"""Shared, so that the secret scanner compiles its rules once for all tests."""

WORKERS = {
    "wallet-api": {
        "cwd": "wallet-api",
        "writeAllowlist": ["wallet-api/**"],
        "readHints": ["contracts/**"],
        "proposeOnly": ["kms-api/**"],
        "handoffOwner": "kms-api",
    },
    "kms-api": {"cwd": "kms-api", "writeAllowlist": ["kms-api/**"]},
}


_RESERVED = deque()
"""File descriptors. The oldest are closed, or a worker would run out of them."""


def free_port():
    """Nothing listens there, and nothing will but a server that is given this number."""
    if len(_RESERVED) == 200:
        os.close(_RESERVED.popleft())
    with reserved_port() as holder:
        _RESERVED.append(os.dup(holder.fileno()))
        return holder.getsockname()[1]


def merged(base, changes):
    """Tables merge, and None removes a key."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return {key: value for key, value in result.items() if value is not None}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class Client(httpx.Client):
    """One caller of the API. The helpers fail the test on any error."""

    def __init__(self, url, token, headers=()):
        headers = {"Authorization": f"Bearer {token}", **dict(headers)}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)
        self.token = token

    def ok(self, method, path, body=None, **params):
        response = self.request(method, path, json=body, params=params or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def items(self, path, **params):
        return self.ok("GET", path, **params)["items"]

    def start(self, prompt, **fields):
        """A code run for wallet-api, unless the fields say otherwise."""
        usual = {"project": "payments", "kind": "code", "prompt": prompt}
        if fields.get("kind", "code") == "code":
            usual["worker"] = "wallet-api"
        return self.ok("POST", "/v1/runs", merged(usual, fields))

    def wait(self, run):
        """The run, once it is neither queued nor running."""
        return self.ok("GET", f"/v1/runs/{run['id']}", wait=100)

    def run(self, prompt, **fields):
        return self.wait(self.start(prompt, **fields))

    def result(self, run):
        return eventually(lambda: self.wait(run)["result"])

    def pending(self, run):
        """The one approval that the run waits for."""
        run = self.wait(run)
        assert run["state"] == "awaiting_approval", run["result"]
        (approval,) = self.items("/v1/approvals", run_id=run["id"], state="pending")
        return approval

    def decide(self, approval, decision="approve", **fields):
        body = {"decision": decision, **fields}
        return self.post(f"/v1/approvals/{approval['id']}/decision", json=body)

    def land(self, run):
        self.decide(self.pending(run)).raise_for_status()
        return self.result(run)


class Installation:
    """The project `payments`, with the callers `member`, `lead`, `admin`, `outsider` and `bot`.

    `config` is merged over the usual config, and `project` over its one project.
    """

    temporal = None
    """With `pytest --on-a-machine`: its address. All work then goes to one remote machine."""

    def __init__(self, folder, model, *, config=(), project=(), files=MONOREPO, env=()):
        self.folder, self.model = Path(folder), model
        self.origin = make_origin(self.folder, files)
        self.url = f"http://127.0.0.1:{free_port()}"
        self.data = self.folder / "data"
        self.config_path = self.folder / "simdeong.toml"
        self.log = self.folder / "runtime.log"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder / "home"),
            "XDG_CACHE_HOME": str(CACHE),
            "MODEL_KEY": "dummy-model-key-for-tests",
            **dict(env),
        }
        self.config = {
            "listen": self.url.removeprefix("http://"),
            # A spare starts at a moment of its own, which tests that count processes cannot have.
            "limits": {"spare_engine": False, "drain_seconds": 0},
            "engines": {
                "codex": {"model": "gpt-5.5", "base_url": model.url, "api_key_env": "MODEL_KEY"},
                "claude": {"base_url": model.claude_url, "api_key_env": "MODEL_KEY"},
            },
            "roles": {
                "member": {"discord_roles": [MEMBER_ROLE], "can": ["run"]},
                "lead": {"discord_roles": [LEAD_ROLE], "can": ["run", "approve"]},
                "admin": {"can": ["run", "approve", "admin"]},
                "outsider": {"can": ["run", "approve"]},
            },
            "projects": {
                "payments": {
                    "repo": "origin.git",
                    "channels": [CHANNEL],
                    "members": ["member", "lead", "admin"],
                    "approvers": ["lead", "admin"],
                    "workers": WORKERS,
                }
            },
        }
        if self.temporal and dict(config).get("sandbox") != "off":
            self.config["machines"] = {"temporal": self.temporal, "local": False}
        self.configure(dict(config))
        self.configure({"projects": {"payments": dict(project)}})
        self.process = None
        self._clients = {}
        self.machines = {}

    def configure(self, changes):
        """Takes effect at the next start."""
        self.config = merged(self.config, changes)
        lines = (f"{key} = {toml(value)}\n" for key, value in self.config.items())
        self.config_path.write_text("".join(lines))

    def cli(self, *arguments, **options):
        command = [sys.executable, "-m", "agent_runtime", *map(str, arguments)]
        usual = {"cwd": self.folder, "env": self.env, "capture_output": True, "text": True}
        return subprocess.run(command, check=False, timeout=180, **usual | options)

    def launch(self, *arguments):
        """A command's process, which starts sooner than with `cli`, and prints to the log."""
        place = {"cwd": self.folder, "env": self.env, "log": self.log}
        return launcher.start("agent_runtime", *map(str, arguments), **place)

    def start(self):
        self.process = self.launch("runtime")
        eventually(self._answers)
        if self.temporal and "machines" in self.config and not self.machines:
            self.machine("remote", slots=8).start()
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def close(self):
        for client in self._clients.values():
            client.close()
        self.stop()
        for machine in self.machines.values():
            machine.close()

    def machine(self, name, **settings):
        """A machine of this runtime's pool. It has not been started."""
        self.machines[name] = Machine(self, name, self.machine_token(name), **settings)
        return self.machines[name]

    def machine_token(self, name):
        return self._issue(name, (), machine=True)

    def find(self, pattern):
        """Paths in the data directory by name. `rglob` fails if a folder vanishes meanwhile."""
        return [
            Path(parent, name)
            for parent, folders, files in os.walk(self.data)
            for name in fnmatch.filter(folders + files, pattern)
        ]

    def stored(self):
        """The content of each file in the data directory, where git's files come and go."""
        found = {}
        for path in self.find("*"):
            with suppress(FileNotFoundError):
                if path.is_file():
                    found[path] = path.read_bytes()
        return found

    def engines(self):
        """The processes that run in a sandbox of this runtime's."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if child.name() == "bwrap":
                    found += [child, *child.children(recursive=True)]
        return found

    @property
    def database_url(self):
        return self.config.get("database_url") or f"sqlite:///{self.data / 'simdeong.db'}"

    def caller(self, name, *roles):
        """A client with a token of its own. Its role is its name, unless roles are given."""
        if name not in self._clients:
            self._clients[name] = Client(self.url, self._issue(name, roles or [name]))
        return self._clients[name]

    def person(self, user_id, *discord_roles):
        """The bot, speaking for someone in Discord."""
        headers = {"X-Discord-User": user_id, "X-Discord-Roles": ",".join(discord_roles)}
        if (key := (user_id, discord_roles)) not in self._clients:
            self._clients[key] = Client(self.url, self.bot.token, headers)
        return self._clients[key]

    member = property(lambda self: self.caller("member"))
    lead = property(lambda self: self.caller("lead"))
    admin = property(lambda self: self.caller("admin"))
    outsider = property(lambda self: self.caller("outsider"))

    @property
    def bot(self):
        if "bot" not in self._clients:
            self._clients["bot"] = Client(self.url, (self.data / "bot.token").read_text())
        return self._clients["bot"]

    def _issue(self, name, roles, machine=False):
        # Straight into the database: a process for each token would slow every test down.
        config = Config.model_validate({"roles": self.config["roles"]})
        with plain_engine(self.database_url).begin() as conn:
            return tokens.issue(conn, config, name, roles, machine=machine).secret

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", httpx.URL(self.url).port)):
            return True
        return False


@contextmanager
def installed(folder, *, started=True, **settings):
    """Use it in a module-scoped fixture where you can: a start takes most of a second."""
    with ScriptedModel() as model:
        site = Installation(folder, model, **settings)
        try:
            yield site.start() if started else site
        finally:
            site.close()
