"""A temporary home with a git config and throwaway signing keys."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

needs_ssh = pytest.mark.skipif(
    not shutil.which("ssh-keygen"), reason="openssh-client is not installed"
)
needs_gpg = pytest.mark.skipif(
    not (shutil.which("gpg") and shutil.which("gpg-agent")), reason="gnupg is not installed"
)


class Account:
    def __init__(self, home):
        self.home = home
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1"}

    def run(self, *command):
        done = subprocess.run(
            command, env=self.env, cwd=self.home, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def configure(self, settings):
        for key, value in settings.items():
            self.run("git", "config", "--global", key, str(value))

    def script(self, name, text):
        (path := self.home / name).write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def sign_with_ssh(self, passphrase="", key=None):
        key = key or self.home / "key"
        self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", key)
        (signers := self.home / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
        self.configure({"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": key})
        self.configure({"gpg.ssh.allowedSignersFile": signers})

    @contextmanager
    def ssh_agent(self):
        self.env["SSH_AUTH_SOCK"] = socket = str(self.home / "agent")
        command = ["ssh-agent", "-D", "-a", socket]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()  # It prints its socket once it listens.
                yield
            finally:
                agent.terminate()

    def sign_with_gpg(self, passphrase=""):
        keyring = Path(self.env.get("GNUPGHOME", self.home / ".gnupg"))
        keyring.mkdir(mode=0o700)
        pinentry = self.script("pinentry", f"touch {self.home}/prompted")
        agent = f"pinentry-program {pinentry}\ns2k-count 65536\n"
        (keyring / "gpg-agent.conf").write_text(agent)
        quietly = ("--batch", "--pinentry-mode=loopback", "--passphrase", passphrase)
        self.run("gpg", *quietly, "--quick-generate-key", "Ada <ada@example.com>", "ed25519")
        self.configure({"commit.gpgSign": "true", "user.signingKey": "ada@example.com"})


@contextmanager
def git_account():
    # Not under pytest's folder: an agent's socket needs a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        account = Account(Path(home))
        try:
            yield account
        finally:
            if any(account.home.glob("*/gpg-agent.conf")):
                account.run("gpgconf", "--kill", "gpg-agent")
