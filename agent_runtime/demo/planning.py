"""The demo's story of a plan: it is proposed, revised by a reply, and then carried out."""

from agent_runtime.demo.model import Call, Run, Say, ScriptedModel, Write

CAP_FEES = "Cap the fee at 5,000 won."
LEAVE_CONTRACT = "Leave the contract alone."

_TITLE = "Cap fees at 5,000 won"
_STEPS = (
    "Add FEE_CAP to limits.py.",
    "Return the smaller of the fee and the cap.",
    "Test an amount above the cap.",
)
_PATHS = ("wallet-api/limits.py", "wallet-api/fees.py", "wallet-api/test_cap.py")
_TEST = """\
import unittest

from fees import fee


class Cap(unittest.TestCase):
    def test_a_large_amount_pays_the_cap(self):
        self.assertEqual(fee(1_000_000), 5_000)
"""
_CAP = (
    "echo 'FEE_CAP = 5_000' >> limits.py && sed -i "
    r"-e '1i from limits import FEE_CAP\n\n' -e 's/return \(.*\)/return min(\1, FEE_CAP)/' fees.py"
)


def script(model: ScriptedModel) -> None:
    wide = {
        "title": _TITLE,
        "steps": [*_STEPS, "State the maximum in the contract."],
        "paths": [*_PATHS, "contracts/wallet.yaml"],
    }
    model.on(
        CAP_FEES,
        Run("cat fees.py limits.py ../contracts/wallet.yaml"),
        Call("propose_plan", wide),
        Say(f"The contract is outside my scope. To drop that step, reply `{LEAVE_CONTRACT}`"),
    )
    model.on(
        LEAVE_CONTRACT,
        Call("propose_plan", {"title": _TITLE, "steps": _STEPS, "paths": _PATHS}),
        Say("I dropped the contract. Every path is now in my scope."),
    )
    model.on(
        f"from the plan.\n{_TITLE}",
        Run(_CAP),
        Write("test_cap.py", _TEST),
        Call("describe_change", {"title": _TITLE, "description": "Large transfers paid 1.5%."}),
        Say("Fees now stop at 5,000 won. I left the contract as it is."),
    )
