"""AWS CLI calls that delete things, or change who can reach them."""

import re
from collections.abc import Iterator

from agent_runtime.core.config.gate import DefaultRule
from agent_runtime.policy.gate.calls import Call, read_options
from agent_runtime.policy.gate.words import is_known

_GLOBAL = (
    "--profile --region --output --endpoint-url --query --color --ca-bundle --cli-read-timeout "
    "--cli-connect-timeout --cli-binary-format"
)
_IDENTITY = ("iam", "sso-admin", "identitystore")
_READS = re.compile(
    r"(get|list|describe|simulate|generate|search|lookup|batch-get|head|filter|validate)-.*"
    r"|help|wait|ls|tail|scan|query|list|get|"
)
_DELETES = re.compile(r"(.*-)?(delete|terminate|purge|destroy|deregister|deletion)(-.*)?|rm|rb")


def _operation(call: Call) -> tuple[str, str]:
    service, operation, *_ = (*read_options(call.args, _GLOBAL).operands, "", "")
    return service, operation


def only_reads(call: Call) -> bool:
    return bool(_READS.fullmatch(_operation(call)[1]))


def rules(call: Call) -> Iterator[DefaultRule]:
    service, operation = _operation(call)
    if not is_known(service + operation):
        yield "dynamic"
    elif only_reads(call) or call.args[-2:] in ((operation, "help"), (operation, "--help")):
        return
    elif service in _IDENTITY:
        yield "aws-iam"
    elif "security-group" in operation or (
        service == "ec2" and operation.startswith("modify-") and "--groups" in call.args
    ):
        yield "aws-security-group"
    elif _DELETES.fullmatch(operation) or (
        operation == "sync" and read_options(call.args).has("--delete")
    ):
        yield "aws-delete"
