import pytest

from agent_runtime.machines.checks.check_results import CheckResult, status


def ended(code):
    return CheckResult("make test", code, started=code != 127)


@pytest.mark.parametrize(
    ("on_base", "changed", "expected"),
    [
        (1, 1, "already_failing"),
        (None, None, "already_failing"),
        (1, 2, "newly_failing"),
        (1, None, "newly_failing"),
        (1, 127, "newly_failing"),
        (127, 1, "newly_failing"),
        (127, 127, "not_run"),
        (1, 0, "passed"),
    ],
)
def test_a_red_base_excuses_only_the_same_failure(on_base, changed, expected):
    assert status(ended(changed), ended(on_base)) == expected
