"""The demo's monorepo, its config, and what its scripted model does."""

from agent_runtime.demo import investigation, planning
from agent_runtime.demo.model import Call, Run, Say, ScriptedModel, Write

_FEES = '''\
def fee(amount: int) -> int:
    """The fee in won: 1.5% of the amount."""
    return amount * 15 // 1000
'''
_ROUNDED = '''\
def fee(amount: int) -> int:
    """The fee in won: 1.5% of the amount, rounded half up."""
    return (amount * 15 + 500) // 1000
'''
_TESTS = """\
import unittest

from fees import fee


class Fees(unittest.TestCase):
    def test_round_amount(self):
        self.assertEqual(fee(10_000), 150)
"""
_NEW_TEST = """
    def test_half_a_won_rounds_up(self):
        self.assertEqual(fee(100), 2)
"""
_MESSAGE = {
    "title": "Round fees half up",
    "description": "Fees were rounded down, so a fee of 1.5 won came to 1 won instead of 2.",
}

FILES = {
    ".gitignore": "__pycache__/\n",
    "AGENTS.md": "Amounts are whole won. Add a test for each change.\n",
    "contracts/wallet.yaml": "fee:\n  type: integer\n",
    "kms-api/policy.py": "SIGNING_LIMIT = 1_000_000\n",
    "wallet-api/fees.py": _FEES,
    "wallet-api/limits.py": "TRANSFER_LIMIT = 1_000_000\n",
    "wallet-api/test_fees.py": _TESTS,
}

CONFIG = """\
listen = "127.0.0.1:{port}"
sandbox = "{sandbox}"

[engines.codex]
model = "gpt-5.5"
base_url = "{model_url}"
api_key_env = "DEMO_KEY"

[roles.member]
discord_roles = ["{member_role}"]
can = ["run"]

[roles.lead]
discord_roles = ["{lead_role}"]
can = ["run", "approve"]

[projects.payments]
repo = "payments.git"
channels = ["{channel}"]
default_worker = "wallet-api"

[projects.payments.workers.wallet-api]
cwd = "wallet-api"
writeAllowlist = ["wallet-api/**"]
readHints = ["contracts/**"]
checks = ["python3 -m unittest"]

[projects.payments.workers.kms-api]
cwd = "kms-api"
writeAllowlist = ["kms-api/**"]
"""

ROUND_FEES = "Round fees half up instead of down."
RAISE_LIMIT = "Raise the transfer limit to 5,000,000 won."


def script(model: ScriptedModel) -> None:
    model.on("", Say(f"I am a scripted model, and know only this request: `{RAISE_LIMIT}`"))
    investigation.script(model)
    planning.script(model)
    model.on(
        ROUND_FEES,
        Run("cat fees.py"),
        Write("fees.py", _ROUNDED),
        Write("test_fees.py", _TESTS + _NEW_TEST),
        Call("describe_change", _MESSAGE),
        Say("Fees now round half up. I added a test for a fee of exactly half a won."),
    )
    model.on(
        RAISE_LIMIT,
        Run("sed -i s/1_000_000/5_000_000/ limits.py ../kms-api/policy.py"),
        Say("Done. I only touched wallet-api."),
    )
    model.on("The diff guard refuses", Say("That edit is needed, so I kept it."))
