"""A real nginx on loopback, with the config that Simdeong ships."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.runtime import free_port
from tests.support.waiting import eventually

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
SHIPPED = Path(__file__).parents[2] / "deploy/nginx/simdeong.conf"

_MAIN = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    access_log off;
    include simdeong.conf;
}
"""
_CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 "
    "-addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
)


@contextmanager
def nginx_before(site, folder, prefix=""):
    """Gives the address that stands for `site.url`. Only what an operator edits is replaced."""
    port, config = free_port(), SHIPPED.read_text()
    for theirs, ours in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/simdeong": str(folder),
        "http://127.0.0.1:8770": site.url,
        "location / ": f"location {prefix}/ ",
    }.items():
        assert theirs in config
        config = config.replace(theirs, ours)
    subprocess.run(_CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    with nginx(folder, config, port):
        yield f"https://127.0.0.1:{port}{prefix}"


@contextmanager
def nginx(folder, config, port):
    """Serves this part of an `http` block, which listens on `port`."""
    (folder / "simdeong.conf").write_text(config)
    (folder / "nginx.conf").write_text(_MAIN)

    def listens():
        assert process.poll() is None, (folder / "error.log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as process:
        try:
            eventually(listens)
            yield
        finally:
            process.terminate()
