"""What a MySQL URL's options mean, and what happens at a server that is not what they ask for."""

import asyncio
import ssl
from contextlib import asynccontextmanager

import certifi
import pytest

from agent_runtime.core import migrate, mysql_url
from agent_runtime.core.database import Database
from agent_runtime.core.errors import ConfigError, Unavailable
from tests.support.runtime import free_port

URL = "mysql+aiomysql://app:s3cret@db.example/simdeong"
CA = certifi.where()


def protection(options):
    tls = mysql_url.read(f"{URL}?{options}".replace("CA_FILE", CA)).tls
    if tls is None:
        return "plain"
    if tls.verify_mode == ssl.CERT_NONE:
        return "encrypted"
    return "host" if tls.check_hostname else "ca"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "plain"),
        ("charset=utf8mb4", "plain"),
        ("ssl=false", "plain"),
        ("ssl_disabled=True", "plain"),
        ("ssl-mode=DISABLED", "plain"),
        ("ssl-mode=REQUIRED", "encrypted"),
        ("ssl_verify_cert=false", "encrypted"),
        ("ssl-mode=REQUIRED&ssl-ca=CA_FILE", "ca"),
        ("ssl_mode=verify_ca&ssl_ca=CA_FILE", "ca"),
        ("ssl_ca=CA_FILE&ssl_check_hostname=false", "ca"),
        ("ssl_ca=CA_FILE&ssl_verify_identity=0", "ca"),
        ("ssl_ca=CA_FILE", "host"),
        ("ssl-ca=CA_FILE&ssl-mode=VERIFY_IDENTITY", "host"),
        ("ssl_ca=CA_FILE&ssl_verify_cert=true&ssl_verify_identity=true", "host"),
        ("ssl_ca=CA_FILE&ssl_disabled=False", "host"),
        ("ssl_mode=REQUIRED&ssl_verify_identity=true", "host"),
        ("sslMode=VERIFY_IDENTITY", "host"),
        ("ssl=true", "host"),
    ],
)
def test_each_spelling_gives_its_protection(options, expected):
    assert protection(options) == expected


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ("ssl_cs=CA_FILE", "unknown option, 'ssl_cs'. Did you mean ssl_ca?"),
        ("ssl_ca=", "gives 'ssl_ca' no value"),
        ("ssl", "gives 'ssl' no value"),
        ("ssl=maybe", "ssl: give true or false."),
        ("ssl-mode=PREFERRED", "'REQUIRED', 'VERIFY_CA', 'VERIFY_IDENTITY'"),
        ("charset=utf8mb4?ssl_ca=CA_FILE", "wrong option, charset"),
        ("connect_timeout=soon", "wrong option, connect_timeout"),
        ("ssl=true&ssl=false", "gives ssl twice"),
        ("ssl-mode=REQUIRED&ssl_mode=DISABLED", "gives ssl_mode twice"),
        ("ssl_ca=CA_FILE&ssl_mode=DISABLED", "ssl_ca and ssl_mode, which disagree on using TLS"),
        ("ssl=true&ssl_disabled=true", "disagree on using TLS"),
        ("ssl_mode=VERIFY_CA&ssl_verify_cert=false", "disagree on checking the certificate"),
        ("ssl_mode=VERIFY_IDENTITY&ssl_check_hostname=false", "disagree on checking the host"),
        ("ssl_ca=/no/ca.pem", "ssl_ca=/no/ca.pem, which cannot be used: No such file"),
        (f"ssl_ca={__file__}", "no certificate in PEM format"),
        ("ssl_capath=/no/folder", "ssl_capath=/no/folder, which cannot be used: No such file"),
        ("ssl_key=CA_FILE", "ssl_key without ssl_cert"),
        ("ssl_cert=CA_FILE&ssl_key=/no/key.pem", "ssl_key=/no/key.pem, which cannot be used"),
        ("ssl_cert=CA_FILE", "ssl_key must be its key"),
        ("ssl_cipher=ROT13", "matches no cipher"),
    ],
)
def test_a_wrong_option_is_named(options, fault):
    with pytest.raises(ConfigError) as refusal:
        protection(options)

    assert fault in str(refusal.value)


@pytest.mark.parametrize(
    ("address", "fault"),
    [
        ("mysql://app:s3cret@db.example", "names no database"),
        ("mysql://app:s3cret@db.example:99999/simdeong", "port"),
        ("mysql://app:my@s3cret@db.example/simdeong", "%40"),
        ("mysql://app:my@x?s3cret=1@db.example/simdeong", "%40"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(address, fault):
    with pytest.raises(ConfigError, match=fault) as refusal:
        Database(address)

    assert "s3cret" not in str(refusal.value)


def test_the_drivers_own_options_reach_it():
    url = mysql_url.read(f"{URL}?unix_socket=/run/my.sock&connect_timeout=3&charset=latin1").url

    assert (url.query["unix_socket"], url.query["connect_timeout"]) == ("/run/my.sock", "3")
    assert url.query["charset"] == "utf8mb4"


@asynccontextmanager
async def server_that_says(greeting):
    """Its port, and a future of what the one client sent before it hung up."""
    heard = asyncio.Future()

    async def serve(reader, writer):
        writer.write(greeting)
        heard.set_result(await reader.read(4096))
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1], heard


async def failure(port, options):
    db = Database(f"mysql://app:s3cret@127.0.0.1:{port}/simdeong?{options}")
    with pytest.raises(Unavailable) as raised:
        await db.read(migrate.revision)
    await db.close()
    return str(raised.value)


@pytest.mark.parametrize("options", ["ssl-mode=REQUIRED", f"ssl_ca={CA}"], ids=["mode", "ca"])
async def test_a_server_without_tls_is_sent_nothing(options):
    every_ability_but_tls = (0xFFFF & ~(1 << 11)).to_bytes(2, "little")
    greeting = b"\x0a8.0.40\0" + bytes(4) + b"saltsalt\0" + every_ability_but_tls + bytes(16)

    async with server_that_says(len(greeting).to_bytes(4, "little") + greeting) as (port, heard):
        assert "offers no TLS" in await failure(port, options)
        assert await heard == b""


@pytest.mark.parametrize(
    ("greeting", "fault"),
    [(b"", "did not answer in time"), (b"SSH-2.0-OpenSSH_9.2\r\n", "is a MySQL or MariaDB server")],
    ids=["silent", "ssh"],
)
async def test_a_port_of_another_service_is_an_error(greeting, fault):
    async with server_that_says(greeting) as (port, heard):
        assert fault in await failure(port, "connect_timeout=1")
        assert await heard == b""


async def test_a_closed_port_is_named():
    port = free_port()

    assert f"Cannot connect to 127.0.0.1:{port}" in await failure(port, "")


def test_options_that_must_have_no_effect_are_taken_and_not_passed_on():
    assert mysql_url.read(f"{URL}?autocommit=true&charset=").url == mysql_url.read(URL).url
