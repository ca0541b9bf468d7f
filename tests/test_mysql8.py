"""A real MySQL 8, with an ordinary account and TLS, as on a hosted service.

These stay in one file, and so in one worker, because one of them changes a global of the server.
"""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import certifi
import httpx
import pytest
from sqlalchemy import make_url
from uv import find_uv_bin

from agent_runtime.core.database import Database
from agent_runtime.core.errors import Unavailable
from agent_runtime.demo.model import Say, Write
from migrations import HEAD
from tests.support.databases import MYSQL8, mysql8_account, plain_engine
from tests.support.repos import git
from tests.support.scripts import describes, plays
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(not MYSQL8, reason="needs MySQL 8: use `.ci/mysql make test-all`")

ROOT = Path(__file__).parents[1]
CA = Path(make_url(MYSQL8).query["ssl_ca"] if MYSQL8 else "ca.pem")
OTHER_CA = certifi.where()


@pytest.fixture
def url():
    with mysql8_account() as address:
        yield address


def by_another_name(url):
    """The server's certificate is for 127.0.0.1 alone."""
    return url.replace("127.0.0.1", "localhost")


@contextmanager
def only_tls():
    with plain_engine(MYSQL8).connect() as conn:
        conn.exec_driver_sql("SET GLOBAL require_secure_transport = ON")
        try:
            yield
        finally:
            conn.exec_driver_sql("SET GLOBAL require_secure_transport = OFF")


async def encrypted(url):
    """Whether the server says that a connection by this URL is."""
    db = Database(url)
    try:
        status = "SHOW SESSION STATUS LIKE 'Ssl_version'"
        return bool(await db.read(lambda conn: conn.exec_driver_sql(status).one()[1]))
    finally:
        await db.close()


async def test_only_the_checks_that_were_turned_off_are_left_out(url):
    assert not await encrypted(url)
    assert await encrypted(f"{url}?ssl_ca={CA}")
    assert await encrypted(f"{by_another_name(url)}?ssl-ca={CA}&ssl-mode=VERIFY_CA")
    assert await encrypted(f"{by_another_name(url)}?ssl-mode=REQUIRED")
    for options in ("ssl=true", f"ssl_ca={OTHER_CA}", f"ssl_ca={OTHER_CA}&ssl_mode=VERIFY_CA"):
        with pytest.raises(Unavailable, match="not from a trusted CA"):
            await encrypted(f"{url}?{options}")
    with pytest.raises(Unavailable, match="is for another host"):
        await encrypted(f"{by_another_name(url)}?ssl_ca={CA}")


async def test_an_account_can_require_a_client_certificate():
    own = f"ssl_cert={CA.with_name('client.pem')}&ssl_key={CA.with_name('client-key.pem')}"
    with mysql8_account(require="X509") as url:
        assert await encrypted(f"{url}?ssl_ca={CA}&{own}")
        with pytest.raises(Unavailable, match="requires a client certificate"):
            await encrypted(f"{url}?ssl_ca={CA}")
        with pytest.raises(Unavailable, match="requires TLS"):
            await encrypted(url)


async def test_a_password_may_hold_any_character():
    with mysql8_account(password="비밀 é@/?&%#:") as url:
        assert await encrypted(f"{url}?ssl_ca={CA}")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The `simdeong` command of an install without extras, built from this checkout."""
    if not os.environ.get("SIMDEONG_TEST_REGISTRIES"):
        pytest.skip("downloads from PyPI: set SIMDEONG_TEST_REGISTRIES=1")
    venv = tmp_path_factory.mktemp("plain")
    uv = [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    install = ["pip", "install", "--python", venv, "-c", "requirements.lock", "."]
    subprocess.run([*uv, *install, "--reinstall-package", "simdeong"], cwd=ROOT, check=True)
    return venv / "bin/simdeong"


def command(plain, site, *arguments, url=None):
    env = site.env | ({"SIMDEONG_DATABASE_URL": url} if url else {})
    place = {"cwd": site.folder, "env": env, "capture_output": True, "text": True}
    return subprocess.run([plain, *arguments], timeout=120, **place)


def healthy(site):
    assert site.process.poll() is None, site.log.read_text()
    with suppress(httpx.TransportError):
        return httpx.get(f"{site.url}/healthz", trust_env=False).is_success


@pytest.mark.slow
def test_a_plain_install_logs_in_without_tls(plain, install, url):
    """An account's first login encrypts its password with RSA, which takes `cryptography`."""
    site = install(started=False, config={"database_url": url})

    done = command(plain, site, "token", "create", "ada", "--role", "lead")

    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_plain_install_migrates_and_lands_a_change_over_tls(plain, url, install):
    site = install(started=False, config={"database_url": f"{url}?ssl_ca={CA}"})
    steps = Write("app.py", "FEE = 2\n"), describes("수수료를 2로 올림 🙏"), Say("올렸습니다.")
    with only_tls(), site.log.open("w") as log:
        place = {"cwd": site.folder, "env": site.env, "stdout": log, "stderr": log}
        site.process = subprocess.Popen([plain, "runtime"], **place)
        eventually(lambda: healthy(site), 120)

        result = site.lead.land(site.member.run(plays(site, "수수료를 올려 주세요", *steps)))
        report = command(plain, site, "doctor").stdout
        backup = command(plain, site, "backup", "all.zip")
        site.stop()

    assert result["outcome"] == "succeeded"
    assert site.origin.head(result["branch"]) == result["commit"]
    assert (
        git(site.origin.path, "show", f"{result['commit']}:wallet-api/app.py").strip() == "FEE = 2"
    )
    assert "수수료를 2로 올림 🙏" in git(site.origin.path, "log", "-1", result["commit"])
    assert f"schema {HEAD}, equal to the models. The connection uses TLSv1." in report
    assert backup.returncode == 0, backup.stderr
    assert "Traceback" not in site.log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "address", "status", "fault"),
    [
        ("runtime", "{url}?ssl_cs={ca}", 2, "unknown option, 'ssl_cs'"),
        ("runtime", "{url}?ssl_ca={other_ca}", 75, "not from a trusted CA"),
        ("token list", "{url}", 2, "require_secure_transport"),
        ("backup all.zip", "{by_name}?ssl_ca={ca}", 2, "is for another host"),
        ("backup all.zip", "{url}?ssl_ca=/no/ca.pem", 2, "ssl_ca=/no/ca.pem"),
    ],
)
def test_a_command_that_cannot_connect_says_why_in_one_line(
    plain, install, url, arguments, address, status, fault
):
    address = address.format(url=url, by_name=by_another_name(url), ca=CA, other_ca=OTHER_CA)
    with only_tls():
        done = command(plain, install(started=False), *arguments.split(), url=address)

    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (status, "")
    assert fault in line
