"""The certificate authorities that this machine trusts."""

import os
from collections.abc import Mapping

# These replace a tool's own list of authorities, so each is complete enough to stand in for others.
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


def variables(environment: Mapping[str, str]) -> dict[str, str]:
    """A path that does not exist is left out: some tools refuse to start with one."""
    found = {}
    for name in _PATHS:
        paths = filter(os.path.exists, environment.get(name, "").split(os.pathsep))
        if value := os.pathsep.join(map(os.path.abspath, paths)):
            found[name] = value
    if bundle := next((found[name] for name in (*_BUNDLES, *_ENGINES) if name in found), None):
        found = dict.fromkeys(_ENGINES, bundle) | found
    return found | {name: environment[name] for name in _SWITCHES if name in environment}
