"""What can befall a pool. Each of these strikes at a `Catch`, which is held while it lasts."""

import signal
import time
from contextlib import suppress

import httpx

from tests.chaos.pool import LOST_SECONDS
from tests.support.waiting import eventually

_SURELY_LOST = LOST_SECONDS + 2


def kill(machine, catch, rig, rng):
    """It is back at once, so its conversations stay."""
    with machine.absent():
        return machine.program.kill()


def keep_down(machine, catch, rig, rng):
    """It is away until its conversations have moved."""
    with machine.absent(), machine.program.ended(signal.SIGKILL):
        time.sleep(_SURELY_LOST + 1)
    return True


def freeze(machine, catch, rig, rng):
    with machine.absent(), machine.program.frozen():
        _outstay(catch, rng)
    return True


def hang_link(machine, catch, rig, rng):
    with machine.absent(), machine.to_runtime.hanging():
        _outstay(catch, rng)
    return True


def reset_link(machine, catch, rig, rng):
    with machine.absent(), machine.to_runtime.resetting():
        time.sleep(rng.uniform(0.5, _SURELY_LOST))
    return True


def drain(machine, catch, rig, rng):
    """No absence: it must finish what it has."""
    with machine.program.ended(signal.SIGTERM, then=lambda: _free_soon(catch, rng)):
        return True


def drain_by_admin(machine, catch, rig, rng):
    """It lasts through whatever else happens meanwhile, so each call is tried until it works."""

    def post(action):
        with suppress(httpx.TransportError):
            return rig.admin.post(f"/v1/machines/{machine.name}/{action}").is_success
        return False

    eventually(lambda: post("drain"))
    _free_soon(catch, rng)
    time.sleep(rng.uniform(1, LOST_SECONDS))
    return eventually(lambda: post("undrain"))


def kill_temporal(wiped, machine, catch, rig, rng):
    temporal = rig.pool.temporal
    temporal.kill()
    if wiped:
        rig.pool.wipe_temporal()
    if rng.random() < 0.5:
        _free_soon(catch, rng)
    temporal.start()
    return True


def cut_off_temporal(who, how, machine, catch, rig, rng):
    """Long enough for Temporal to give up on a machine's slots, and offer their tickets again."""
    with how((machine if who == "machine" else rig.pool).to_temporal):
        if who == "runtime" or rng.random() < 0.3:
            _free_soon(catch, rng)
        time.sleep(_SURELY_LOST if who == "machine" else rng.uniform(1, _SURELY_LOST))
    return True


def _free_soon(catch, rng):
    time.sleep(rng.random())
    catch.freed.set()


def _outstay(catch, rng):
    """Then the work goes on, and what it yields is waiting when the machine comes back."""
    time.sleep(_SURELY_LOST)
    catch.late = True
    catch.freed.set()
    time.sleep(rng.uniform(0.2, LOST_SECONDS))
