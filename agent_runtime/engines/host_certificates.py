"""The certificate authorities that this machine trusts."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from agent_runtime.engines.host_files import HostFiles, is_folder, read
from agent_runtime.engines.host_programs import holds_key

# These replace a tool's own list of authorities, so each names a complete bundle.
_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NIX_SSL_CERT_FILE")
# The engines read these, and add them to their own lists.
_ENGINES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
_PATHS = (
    *_BUNDLES,
    *_ENGINES,
    *("SSL_CERT_DIR", "PIP_CERT", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "CARGO_HTTP_CAINFO"),
    *("NPM_CONFIG_CAFILE", "npm_config_cafile", "YARN_HTTPS_CA_FILE_PATH", "DENO_CERT"),
    *("AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS"),
)
_SWITCHES = ("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "NODE_USE_SYSTEM_CA", "DENO_TLS_CA_STORE")
_CERTIFICATE = re.compile(r"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----")


def variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The certificate variables to pass on, less missing paths, which stop some tools starting."""
    found = {}
    for name in _PATHS:
        paths = filter(os.path.exists, environment.get(name, "").split(os.pathsep))
        if value := os.pathsep.join(map(os.path.abspath, paths)):
            found[name] = value
    if bundle := next((found[name] for name in (*_BUNDLES, *_ENGINES) if name in found), None):
        found = dict.fromkeys(_ENGINES, bundle) | found
    return found | {name: environment[name] for name in _SWITCHES if name in environment}


def add(files: HostFiles, value: str) -> None:
    """Exposes the certificates at the paths in `value`, without any private key."""
    for named in filter(None, map(files.locate, value.split(os.pathsep))):
        if (path := files.follow(named)) is None:
            continue
        if not is_folder(path):
            _add_file(files, path)
        elif not files.is_system(path):
            names = [name for name in files.names(path) if _CERTIFICATE.search(read(path / name))]
            files.show_only(path, names)
            for name in names:
                _add_file(files, path / name)


def _add_file(files: HostFiles, path: Path) -> None:
    files.watch(path)
    if _CERTIFICATE.search(text := read(path)):
        files.show(path)
        if holds_key(text):
            files.replace(path, "".join(f"{found[0]}\n" for found in _CERTIFICATE.finditer(text)))
