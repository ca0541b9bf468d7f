"""`[machines]`: the pool on which agents and checks run."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from agent_runtime.core.config.base import LocalPath, Name, Section, Variable

LOCAL = "local"
"""The name of the runtime's own host among the machines."""


class Machines(Section):
    temporal: str
    """Machines connect to it too, so it must be an address that they can reach."""
    namespace: str = Field("default", min_length=1)
    tls: bool = False
    tls_ca: LocalPath | None = None
    """The certificate of a private authority. It turns TLS on, as an API key does."""
    tls_cert: LocalPath | None = None
    tls_key: LocalPath | None = None
    api_key_env: Variable | None = None
    local: bool = True
    labels: tuple[Name, ...] = ()
    """Those of the runtime's own host."""
    lost_seconds: float = Field(30, ge=1, le=3600)
    """How long a machine may be silent before its work goes elsewhere."""

    @field_validator("temporal")
    @classmethod
    def _host_and_port(cls, address: str) -> str:
        host, _, port = address.rpartition(":")
        if not (host and "/" not in host and port.isdecimal() and int(port) < 2**16):
            raise ValueError('expected HOST:PORT, such as "127.0.0.1:7233"')
        return address

    @model_validator(mode="after")
    def _whole_certificate(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("`tls_cert` and `tls_key` go together")
        return self
