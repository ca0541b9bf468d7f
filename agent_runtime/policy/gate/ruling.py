"""The gate's answer, and what each default rule decides."""

from collections.abc import Iterable
from dataclasses import dataclass

from agent_runtime.core.config.gate import Decision, DefaultRule, GateConfig
from agent_runtime.core.sentences import Sentence, joined, say

STRICTNESS: tuple[Decision, ...] = ("allow", "ask", "deny")

_DEFAULTS: dict[DefaultRule, Decision] = {
    "rm-recursive-force": "deny",
    "rm-root": "deny",
    "git-force-push": "ask",
    "git-delete-remote": "ask",
    "git-discard": "ask",
    "aws-delete": "ask",
    "aws-iam": "deny",
    "aws-security-group": "deny",
    "production-path": "deny",
    "deploy-freeze": "deny",
    "dynamic": "ask",
    "unparsed": "ask",
}
_ADVICE: dict[str, str] = {
    "rm-recursive-force": "Name the files, or use `rm -r` without `-f`.",
    "rm-root": "Name what should go.",
    "dynamic": "Spell the command out.",
    "unparsed": "Use shorter, simpler commands.",
}


@dataclass(frozen=True)
class Ruling:
    decision: Decision
    rule: str
    why: Sentence
    detail: Sentence | None = None

    @property
    def sentence(self) -> Sentence:
        """For people."""
        return joined(self.why, self.detail)

    @property
    def reason(self) -> str:
        """For the agent, with advice on what to do instead."""
        return joined(self.why, _ADVICE.get(self.rule), self.detail).en


ALLOWED = Ruling("allow", "default", say("gate.no_rule"))


def by_rule(rule: DefaultRule, config: GateConfig, detail: Sentence | None = None) -> Ruling:
    return Ruling(config.rules.get(rule, _DEFAULTS[rule]), rule, say(f"gate.rule.{rule}"), detail)


def strictest(rulings: Iterable[Ruling]) -> Ruling:
    """Among equal decisions, prefers a specific rule to `dynamic` and `unparsed`."""
    return max(
        rulings,
        key=lambda r: (STRICTNESS.index(r.decision), r.rule not in ("dynamic", "unparsed")),
        default=ALLOWED,
    )
