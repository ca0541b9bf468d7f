"""A Temporal that wants TLS, a client certificate and an API key. nginx asks for them."""

import pytest

from agent_runtime.core.config import Config
from agent_runtime.demo.model import Say
from agent_runtime.machines.temporal.client import Access, Temporal
from tests.support.gitea import certificate
from tests.support.nginx import NGINX, nginx
from tests.support.runtime import free_port
from tests.support.scripts import plays

pytestmark = [pytest.mark.scripted_engines, pytest.mark.skipif(not NGINX, reason="needs nginx")]

_FRONT = """
server {
    listen FRONT ssl http2;
    ssl_certificate server.pem; ssl_certificate_key server-key.pem;
    ssl_client_certificate ca.pem; ssl_verify_client on;
    location / {
        if ($http_authorization != "Bearer the-key-to-temporal") { return 401; }
        grpc_read_timeout 90s;
        grpc_pass BACK;
    }
}
"""


@pytest.fixture(scope="module")
def secured(temporal, tmp_path_factory):
    """The `[machines]` that reach it."""
    folder, address = tmp_path_factory.mktemp("front"), f"127.0.0.1:{(port := free_port())}"
    certificate(folder, "ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.pem", "-CAkey", "ca-key.pem", "-addext", "basicConstraints=CA:FALSE"]
    certificate(folder, "server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certificate(folder, "client", *signed)
    config = _FRONT.replace("FRONT", address).replace("BACK", temporal.address)
    files = {"tls_ca": "ca.pem", "tls_cert": "client.pem", "tls_key": "client-key.pem"}
    given = {key: str(folder / name) for key, name in files.items()}
    with nginx(folder, config, port):
        yield {"temporal": address, "api_key_env": "TEMPORAL_KEY", "local": False, **given}


def test_a_machine_gets_all_that_it_needs_from_the_runtime(secured, install):
    site = install(config={"machines": secured}, env={"TEMPORAL_KEY": "the-key-to-temporal"})
    site.machine("far").start()

    run = site.member.run(plays(site, "over tls", Say("Hi.")), kind="chat")

    assert (run["machine"], run["result"]["summary"]) == ("far", "Hi.")


@pytest.mark.parametrize(
    ("changes", "key", "named"),
    [
        ({}, "another", "401"),
        ({"tls_ca": None}, "the-key-to-temporal", "UnknownIssuer"),
        ({"namespace": "absent"}, "the-key-to-temporal", "absent is not found"),
        ({"temporal": f"127.0.0.1:{free_port()}"}, "the-key-to-temporal", "Connection refused"),
    ],
    ids=["key", "authority", "namespace", "address"],
)
async def test_a_wrong_setting_is_named(secured, changes, key, named):
    config = Config(machines=secured | changes).with_environment({"TEMPORAL_KEY": key})

    assert named in await Temporal(Access.of(config), "test").probe()
