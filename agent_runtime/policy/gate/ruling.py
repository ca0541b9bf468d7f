"""The gate's answer, and what each default rule decides."""

from collections.abc import Iterable
from dataclasses import dataclass

from agent_runtime.core.config.gate import Decision, DefaultRule, GateConfig

STRICTNESS: tuple[Decision, ...] = ("allow", "ask", "deny")

_DEFAULTS: dict[DefaultRule, tuple[Decision, str]] = {
    "rm-recursive-force": (
        "deny",
        "This removes a whole tree by force. Name the files, or use `rm -r` without `-f`.",
    ),
    "rm-root": ("deny", "This removes the root, a system folder or a home. Name what should go."),
    "git-force-push": ("ask", "A forced push can overwrite commits on the remote."),
    "git-delete-remote": ("ask", "This push deletes branches or tags on the remote."),
    "git-discard": ("ask", "This git command discards work that may exist nowhere else."),
    "aws-delete": ("ask", "This deletes or terminates AWS resources."),
    "aws-iam": ("deny", "This changes AWS identities or permissions."),
    "aws-security-group": ("deny", "This changes an AWS security group."),
    "production-path": ("deny", "This writes to a production path."),
    "deploy-freeze": ("deny", "This deploys during a freeze window."),
    "dynamic": ("ask", "What this does is known only when it runs. Spell the command out."),
    "unparsed": ("ask", "The gate could not read this. Use shorter, simpler commands."),
}


@dataclass(frozen=True)
class Ruling:
    decision: Decision
    rule: str
    reason: str


ALLOWED = Ruling("allow", "default", "No rule stands against it.")


def by_rule(rule: DefaultRule, config: GateConfig, detail: str = "") -> Ruling:
    decision, reason = _DEFAULTS[rule]
    return Ruling(config.rules.get(rule, decision), rule, f"{reason} {detail}".strip())


def strictest(rulings: Iterable[Ruling]) -> Ruling:
    """Among equal decisions, prefers a specific rule to `dynamic` and `unparsed`."""
    return max(
        rulings,
        key=lambda r: (STRICTNESS.index(r.decision), r.rule not in ("dynamic", "unparsed")),
        default=ALLOWED,
    )
