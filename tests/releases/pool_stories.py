"""What a pool leaves in the database: work done on a machine, machines' tokens, and a drain."""

import tempfile

from tests.support.temporal import Temporal

WORKED, UNUSED = "east", "west"


def at_rest(site):
    """Runs that wait for people. The runtime must be stopped, and is left so, with no pool."""
    with tempfile.TemporaryDirectory() as folder, Temporal(folder) as temporal:
        site.configure({"machines": {"temporal": temporal.address, "local": False}})
        site.start()
        site.machine_token(UNUSED)
        machine = site.machine(WORKED).start()
        named = {
            "land from a machine": site.member.start("Make abroad.py"),
            "thread on a machine": site.member.start("Make away.py"),
        }
        for run in named.values():
            site.member.pending(run)
        site.admin.ok("POST", f"/v1/machines/{WORKED}/drain")
        machine.stop()
        site.stop()
    site.configure({"machines": None})
    return named
