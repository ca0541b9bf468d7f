"""What of this machine's own programs and settings a sandbox gets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from agent_runtime.engines import filesystem, host_certificates


class HostTools:
    def __init__(self, environment: Mapping[str, str], hidden: Sequence[Path]) -> None:
        """`environment` is the runtime's. Nothing of the `hidden` paths shows, but for programs."""
        self.arguments: Sequence[str] = list(filesystem.system_arguments(hidden))
        """For bubblewrap."""
        self.files: Mapping[str, str] = {}
        """Read-only files, by their path in the sandbox."""
        self.certificate_variables: Mapping[str, str] = host_certificates.variables(environment)
        """Those of `variables` that name authorities. They hold inside a sandbox and outside."""
        self.variables: Mapping[str, str] = {
            **self.certificate_variables,
            "PATH": filesystem.search_path(),
        }
        """For commands and engines."""
        self.unconfined_variables: Mapping[str, str] = {
            **self.certificate_variables,
            "PATH": f"{filesystem.search_path()}:{environment.get('PATH', '')}",
        }
        """The same, where there is no sandbox."""

    def fingerprint(self, command: str, path: str) -> str:
        """Changes when the toolchain does that the shell command finds on this `PATH`."""
        return path
