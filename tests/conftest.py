import gc
import os
import signal
import tempfile
from contextlib import ExitStack, contextmanager

import pytest

from agent_runtime.core import migrate
from agent_runtime.core.database import Database
from tests.support import databases, launcher
from tests.support.runtime import Installation, installed, merged
from tests.support.temporal import MISSING, PROGRAM, Temporal

NO_MARIADB = f"needs MariaDB: use `.ci/mariadb make test`, or set {databases.VARIABLE}"
NEEDS_MARIADB = pytest.mark.skipif(not databases.SERVER, reason=NO_MARIADB)
BACKENDS = ["sqlite", pytest.param("mysql", marks=NEEDS_MARIADB)]


@contextmanager
def database_on(backend, folder):
    if backend == "sqlite":
        yield f"sqlite:///{folder / 'data' / 'simdeong.db'}"
    else:
        with databases.mysql_database() as url:
            yield url


@pytest.fixture(params=BACKENDS)
def database_url(request, tmp_path):
    """An empty database. The test runs once on SQLite and once on MariaDB."""
    with database_on(request.param, tmp_path) as url:
        yield url


@pytest.fixture
async def db(database_url):
    database = Database(database_url)
    await database.connected(migrate.upgrade)
    yield database
    await database.close()


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        both = metafunc.definition.get_closest_marker("both_databases")
        metafunc.parametrize("backend", BACKENDS if both else ["sqlite"], scope="module")


@pytest.fixture(scope="module")
def site(request, backend, tmp_path_factory):
    """A running installation that a module's tests share: on SQLite, or on `both_databases`.

    A module's `SITE` holds the settings for `Installation`, if it needs any.
    """
    folder = tmp_path_factory.mktemp("site")
    with database_on(backend, folder) as url:
        settings = merged(getattr(request.module, "SITE", {}), {"config": {"database_url": url}})
        with installed(folder, **settings) as running:
            yield running


@pytest.fixture
def install(tmp_path_factory):
    """Starts an installation for this test alone, on SQLite unless its config says otherwise."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            installed(tmp_path_factory.mktemp("site"), **settings)
        )


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    """A server for the tests that do it no harm. Each runtime has task queues of its own."""
    if not PROGRAM:
        pytest.skip(MISSING)
    with Temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked slow")
    parser.addoption(
        "--real-engines", action="store_true", help="use them in place of the scripted one"
    )
    parser.addoption(
        "--on-a-machine", action="store_true", help="give all agents and checks to a remote machine"
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays for good, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def _on_claude_code(item):
    """Nearly all of these also run on Codex, which the quick suite keeps."""
    return hasattr(item, "callspec") and item.callspec.params.get("rig") == "claude"


def pytest_collection_modifyitems(config, items):
    slow = [item for item in items if item.get_closest_marker("slow") or _on_claude_code(item)]
    if config.option.quick:
        for item in slow:
            item.add_marker(pytest.mark.skip(reason="slow: `make test-all` runs them"))
    # Their files go first, so that no worker is left alone with one at the end.
    first = {item.path for item in slow}
    items.sort(key=lambda item: item.path not in first)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    usual = item.config.option.real_engines and not item.get_closest_marker("scripted_engines")
    launcher.use_real_engines(bool(usual or item.get_closest_marker("real_engines")))


def pytest_configure(config):
    forking = ExitStack()
    forking.enter_context(launcher.forking())
    config.add_cleanup(forking.close)
    if config.option.on_a_machine:
        folder = forking.enter_context(tempfile.TemporaryDirectory())
        Installation.temporal = forking.enter_context(Temporal(folder)).address
    # A shell starts a background job with SIGINT ignored, and tests of Ctrl-C would inherit that.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # So does `nohup` with SIGHUP, and tests of a closed terminal.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    for reason in sorted({report.longrepr[2] for report in skipped}):
        left_out = [report for report in skipped if report.longrepr[2] == reason]
        terminalreporter.section(f"{len(left_out)} tests left out", yellow=True)
        terminalreporter.line(reason.removeprefix("Skipped: "))
        for path in sorted({report.nodeid.partition("::")[0] for report in left_out}):
            terminalreporter.line(f"  {path}")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("SIMDEONG_TEST_ALL") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
