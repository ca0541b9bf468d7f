"""The command gate: decides whether an agent's action is allowed, needs approval or is denied."""

from agent_runtime.policy.gate.judgement import judge
from agent_runtime.policy.gate.reading import reads_only
from agent_runtime.policy.gate.ruling import Ruling

__all__ = ["Ruling", "judge", "reads_only"]
