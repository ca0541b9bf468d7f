"""The command gate: what an agent may do unasked, after an approval, or never."""

from agent_runtime.policy.gate.judgement import judge
from agent_runtime.policy.gate.reading import reads_only
from agent_runtime.policy.gate.ruling import Ruling

__all__ = ["Ruling", "judge", "reads_only"]
