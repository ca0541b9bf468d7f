"""The parts of this host that the harness breaks. All of them are its own."""

import ctypes
import getpass
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import psutil
from sqlalchemy.exc import OperationalError

from tests.support.databases import plain_engine
from tests.support.discord_loopback import ROOT
from tests.support.runtime import free_port
from tests.support.waiting import eventually

_SET_CHILD_SUBREAPER = 36
_UNSHARE = ("unshare", "--user", "--map-root-user", "--mount")
_HIDING = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o ro none "$0" && exec "$@"')
_INSIDE = "SIMDEONG_CHAOS_NAMESPACE"
_SBIN = f"{os.environ['PATH']}:/usr/sbin"


def enter_namespace(command):
    """Becomes `command` in a mount namespace of its own. False where none may be made."""
    inside = _INSIDE in os.environ
    if not inside and shutil.which("unshare") and _run(*_UNSHARE, "true").returncode == 0:
        os.execvpe("unshare", [*_UNSHARE, *command], {**os.environ, _INSIDE: "1"})
    return inside


def adopt_orphans():
    """Whatever a killed process leaves behind stays among our descendants, to be found."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants(pid=None):
    found = []
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
    return found


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def kill_descendants():
    while left := descendants():
        _signal(left, signal.SIGKILL)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


class Program:
    """The runtime, the bot or a machine, under the launcher."""

    def __init__(self, name, folder, environment, sabotage, hidden=()):
        """It finds the `hidden` folders empty. That takes a mount namespace."""
        command = [sys.executable, "-m", "tests.chaos.launcher", name, *sabotage]
        for each in hidden:
            command = [*_HIDING, each, *command]
        self.name, self.log, self._exits = name, folder / f"{name}.log", folder / f"{name}.exits"
        self._exits.touch()
        self._killing = threading.Lock()
        with self.log.open("ab") as log:
            self.launcher = subprocess.Popen(
                command,
                cwd=folder,
                env={**environment, "PYTHONPATH": str(ROOT)},
                stdout=log,
                stderr=log,
            )

    @property
    def life(self):
        """The present process, or None between two."""
        assert self.running, self.log.read_text()
        return next(iter(descendants(self.launcher.pid)), None)

    @property
    def running(self):
        return self.launcher.poll() is None

    @property
    def exits(self):
        return [int(status) for status in self._exits.read_text().split()]

    @property
    def stopped(self):
        with suppress(psutil.Error):
            return (life := self.life) and life.status() == psutil.STATUS_STOPPED
        return False

    def kill(self):
        """Whether a process died of it."""
        with self._killing, suppress(psutil.Error):
            before = len(self.exits)
            if life := self.life:
                life.kill()
                return eventually(lambda: self.exits[before:])[0] == -signal.SIGKILL
        return False

    @contextmanager
    def ended(self, how, then=lambda: None):
        """The next life starts after the block, which gets this one's start time."""
        with self._killing:
            life, before = eventually(lambda: self.life), len(self.exits)
            self.launcher.send_signal(signal.SIGSTOP)
            try:
                born = life.create_time()
                life.send_signal(how)
                then()
                eventually(lambda: life.status() == psutil.STATUS_ZOMBIE)
                yield born
            finally:
                self.launcher.send_signal(signal.SIGCONT)
            eventually(lambda: self.exits[before:])

    @contextmanager
    def frozen(self):
        """With all its sandboxes, which wake first."""
        _signal(family := descendants(self.launcher.pid), signal.SIGSTOP)
        try:
            yield
        finally:
            _signal(family[::-1], signal.SIGCONT)

    def stop(self):
        self.launcher.terminate()
        self.launcher.wait(60)


class MariaDB:
    installed = bool(shutil.which("mariadbd", path=_SBIN))

    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self._killing = threading.Lock()
        self.server = f"mysql+aiomysql://root@127.0.0.1:{self._port}/"
        self.url = f"{self.server}simdeong"
        self._settings = ["--no-defaults", f"--user={getpass.getuser()}"]
        self._settings += [f"--datadir={folder / 'mariadb'}", "--innodb-log-file-size=8M"]
        self._settings += [f"--tmpdir={folder}"]  # Or one that starts deletes another's tables.
        options = ("--auth-root-authentication-method=normal", "--skip-test-db")
        done = _run("mariadb-install-db", *self._settings, *options)
        assert done.returncode == 0, done.stdout + done.stderr
        self._start()
        with plain_engine(self.server).connect() as conn:
            conn.exec_driver_sql("CREATE DATABASE simdeong")

    @contextmanager
    def killed(self):
        with self._killing:
            self.process.kill()
            self.process.wait()
            try:
                yield
            finally:
                self._start()

    def _start(self):
        address = ["--bind-address=127.0.0.1", f"--port={self._port}", "--socket=socket"]
        command = [shutil.which("mariadbd", path=_SBIN), *self._settings, *address]
        with (self._folder / "mariadb.log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self._folder / "mariadb.log").read_text()[-2000:]
        with suppress(OperationalError), plain_engine(self.server).connect():
            return True
        return False


class Disk:
    """A tmpfs, which fills up when it is shrunk to what it holds."""

    _SIZE = "size=2g"

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(mode=0o700)
        _run("mount", "-t", "tmpfs", "-o", self._SIZE, "none", folder).check_returncode()

    @contextmanager
    def full(self, spare):
        eventually(lambda: self._resize(f"size={shutil.disk_usage(self.folder).used + spare}"))
        try:
            yield
        finally:
            assert self._resize(self._SIZE)

    def unmount(self):
        _run("umount", "--lazy", self.folder).check_returncode()

    def _resize(self, size):
        options = ("--options-source", "disable", "-o", f"remount,{size}")
        return _run("mount", *options, "none", self.folder).returncode == 0


def _run(*command):
    environment = {"PATH": _SBIN}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
