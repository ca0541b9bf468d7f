"""Every kind of fault. Each says whether it really fired."""

import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import psutil

from tests.chaos import host, pool_faults
from tests.chaos.cable import Cable
from tests.chaos.snare import Catch
from tests.support.waiting import eventually, within

_AIM_SECONDS = 6
_COMMITS = (
    *("run.queued", "run.running", "run.awaiting_approval", "run.finished", "run.finished"),
    *("approval.approved", "UPDATE sessions", "INTO snapshots", "UPDATE deliveries"),
    "landing_queue",
)
_FORGE_WRITES = ("pulls.create", "pulls.update", "issues.create_comment")
_NO_SPACE = re.compile(r"No space left|disk is full|disk I/O error|diskspace|(n't|unable to) write")


@dataclass(frozen=True)
class Kind:
    inject: Callable
    share: int
    lane: str
    """Faults of one lane take turns. Those of different lanes overlap."""
    needs: str | None = None
    """A part of the rig that not every round has."""
    story: str | None = None
    """Told beside the fault, to give it something to strike."""


def kill_runtime(rig, rng):
    return rig.runtime.kill()


def stop_runtime(rig, rng):
    """A planned stop. It must let go of each run that it started, or the next start ends that."""
    if not within(_AIM_SECONDS, rig.ready):
        return False
    with rig.runtime.ended(signal.SIGTERM) as born:
        history = rig.rows(
            "SELECT runs.id, type, at FROM runs JOIN events ON events.run_id = runs.id "
            "WHERE held ORDER BY events.id"
        )
    left = started_after((born + 1) * 10**6, history)
    rig.lapses += (f"{run_id} was cut off by a planned stop" for run_id in left)
    return True


def started_after(moment, history):
    """The runs taken from the queue since then.

    An answer also sets a run running, even one that a crash left and that awaits its recovery.
    """
    queued, started = set(), set()
    for run_id, event, at in history:
        if event in ("run.created", "run.queued"):
            queued.add(run_id)
        elif event == "run.running" and run_id in queued:
            queued.remove(run_id)
            if at > moment:
                started.add(run_id)
    return sorted(started)


def reload(faulty, rig, rng):
    """Each edit changes the merging project, whose landings then start over."""
    site, description = rig.site, f"edit {rng.random()}"

    def in_force():
        workers = site.admin.ok("GET", "/v1/projects/trunk")["workers"]
        return description in [worker["description"] for worker in workers]

    if not within(_AIM_SECONDS, rig.ready):
        return False
    refusals = rig.runtime.log.read_text().count("config refused")
    edit = {"workers": {"wallet-api": {"description": description}}}
    site.configure({"projects": {"trunk": edit | {"no_such_key": faulty or None}}})
    rig.runtime.life.send_signal(signal.SIGHUP)
    if faulty:
        eventually(lambda: rig.runtime.log.read_text().count("config refused") > refusals)
        site.configure({"projects": {"trunk": {"no_such_key": None}}})
    if bool(in_force() if faulty else within(60, in_force)) == faulty:
        rig.lapses.append(f"a {'faulty' if faulty else 'sound'} config had the wrong effect")
    return True


def kill_bot(rig, rng):
    # Discord forgets a nonce after some minutes, and a bot can be down for longer.
    killed = rig.bot.kill()
    rig.discord.forget_nonces()
    return killed


def kill_database(rig, rng):
    with rig.mariadb.killed(), suppress(psutil.Error):
        if life := rig.runtime.life:
            life.send_signal(signal.SIGCONT)
        time.sleep(rng.random() / 2)
    return True


def kill_engine(rig, rng):
    def engines():
        with suppress(psutil.Error):
            programs = rig.runtime, *(machine.program for machine in rig.machines)
            family = [each for one in programs for each in host.descendants(one.launcher.pid)]
            return [each for each in family if each.name().startswith(("codex", "claude"))]

    with suppress(psutil.Error):
        if found := within(_AIM_SECONDS, lambda: time.sleep(0.1) or engines()):
            rng.choice(found).kill()
            return True
    return False


def at_commit(moment, kill, rig, rng):
    trap = rig.folder / "commit.trap"
    for event in (rng.choice(_COMMITS), ""):
        if _sprung(trap, f"{moment} {event}", _AIM_SECONDS / 2):
            return within(_AIM_SECONDS, lambda: rig.runtime.stopped) and kill(rig, rng)
    return False


def kill_runtime_at_sandbox(rig, rng):
    return _kill_at_sandbox(rig.runtime, rig.folder, rng)


def kill_machine_at_sandbox(rig, rng):
    with (machine := rng.choice(rig.machines)).absent():
        return _kill_at_sandbox(machine.program, machine.folder, rng)


def _kill_at_sandbox(program, folder, rng):
    before = len(program.exits)
    sprung = _sprung(folder / "sandbox.trap", rng.choice([0, 0.001, 0.005]), _AIM_SECONDS)
    return sprung and within(_AIM_SECONDS, lambda: program.exits[before:])


def in_pool(moment, strike, rig, rng):
    """At the next turn or check on a remote machine. Without a `moment`, at any machine, now."""
    if not moment:
        machine = rng.choice(rig.machines)
        return strike(machine, Catch(machine.name), rig, rng)
    with (rig.model if moment == "turn" else rig.witness).snare.set(3 * _AIM_SECONDS) as catch:
        return catch and strike(rig.pool.machines[catch.machine], catch, rig, rng)


def _in_pool(name, lane, strike, *arguments, at_random=False):
    def kind(moment, story=None):
        inject = partial(in_pool, moment, partial(strike, *arguments))
        return Kind(inject, 2 if lane == "machine" else 1, lane, "pool", story)

    aimed = {f"{name}-in-turn": kind("turn", "travel"), f"{name}-in-check": kind("check", "merge")}
    return aimed | ({name: kind(None)} if at_random else {})


def _off_temporal(name, who, how):
    return _in_pool(name, "temporal", pool_faults.cut_off_temporal, who, how)


def at_hook(hook, kill, rig, rng):
    """A push that is held before the origin takes it either fails or outlives the runtime."""
    status = rng.choice("01") if hook.endswith("pre-receive") else "0"
    if not _sprung(rig.folder / f"{hook}.trap", status, 3 * _AIM_SECONDS):
        return False
    try:
        return kill(rig, rng)
    finally:
        time.sleep(rng.uniform(0, 2))
        (rig.folder / f"{hook}.sprung").unlink()


def at_send(arrives, kill, rig, rng):
    """The bot never hears Discord's answer."""
    fault = rig.discord.inject("POST", "/channels/*/messages", None, succeeds=arrives)
    return _struck(rig, fault) and kill(rig, rng)


def kill_runtime_at_send(rig, rng):
    """Discord keeps the bot waiting, so the runtime dies between the lease and its receipt."""
    fault = rig.discord.inject("POST", "/channels/*/messages", 500, succeeds=True)
    return _struck(rig, fault) and rig.runtime.kill()


def answer(status, rig, rng, succeeds=False):
    options = {"times": rng.choice([1, 1, 1, 3]), "succeeds": succeeds}
    methods = rng.sample(["POST", "PATCH", "GET"], 2) if not succeeds else ["POST"]
    path = "/(channels|guilds)/(?!.+/typing).+"
    return _struck(rig, *(rig.discord.inject(each, path, status, **options) for each in methods))


def drop_gateway(resumable, rig, rng):
    if connected := within(_AIM_SECONDS, lambda: rig.discord.connected):
        rig.discord.drop_gateway(resumable=resumable)
    return connected


def fail_forge(how, rig, rng):
    return _hit(rig, rig.hub.fail(how, rng.choice([1, 1, 3])))


def forge_outage(rig, rng):
    return _hit(rig, rig.hub.fail(503, None), then=lambda: time.sleep(rng.uniform(1, 5)))


def at_forge_write(how, kill, rig, rng):
    """Opening or updating a pull request, or answering on it. A `lost` write has taken effect."""
    faults = [rig.hub.fail(how, on=each) for each in _FORGE_WRITES]
    return _hit(rig, *faults) and (not kill or kill(rig, rng))


def _hit(rig, *faults, then=lambda: None):
    if within(3 * _AIM_SECONDS, lambda: any(fault["hits"] for fault in faults)):
        then()
        within(0.5, lambda: any(fault["times"] == 0 for fault in faults))
    rig.hub.mend(*faults)
    return any(fault["hits"] for fault in faults)


def _on_a_review(inject, *arguments, lane="forge"):
    return Kind(partial(inject, *arguments), 2, lane, story="review")


def fill_disk(rig, rng, then=lambda: None):
    """It has fired if the runtime ran into it."""

    def complaints():
        results = "".join(result or "" for (result,) in rig.rows("SELECT result FROM runs"))
        return len(_NO_SPACE.findall(rig.runtime.log.read_text() + results))

    before = complaints()
    with rig.disk.full(spare=rng.choice([0, 0, 8, 64]) * 1024):
        then()
        time.sleep(rng.uniform(0.5, 2))
    return within(1, lambda: time.sleep(0.2) or complaints() > before)


def fill_disk_at_hook(hook, rig, rng):
    held = _sprung(rig.folder / f"{hook}.trap", 0, 3 * _AIM_SECONDS)
    return held and fill_disk(rig, rng, (rig.folder / f"{hook}.sprung").unlink)


def _on_a_batch(inject, *arguments, needs=None):
    return Kind(partial(inject, *arguments), 1, "runtime", needs, story="batch")


def _struck(rig, *faults):
    if within(_AIM_SECONDS, lambda: any(fault.hits for fault in faults)):
        within(0.5, lambda: any(fault.hits == fault.times for fault in faults))
    with rig.discord.changed:
        rig.discord.faults[:] = [f for f in rig.discord.faults if all(f is not x for x in faults)]
    return any(fault.hits for fault in faults)


def _sprung(trap, content, seconds):
    """Sets a trap. Of the process that springs it and of us, only one can take the file away."""
    trap.with_suffix(".draft").write_text(str(content))
    trap.with_suffix(".draft").replace(trap)
    within(seconds, lambda: not trap.exists())
    try:
        trap.unlink()
    except FileNotFoundError:
        return True
    return False


KINDS = {
    "runtime": Kind(kill_runtime, 4, "runtime"),
    "runtime-before-commit": Kind(partial(at_commit, "before", kill_runtime), 4, "runtime"),
    "runtime-after-commit": Kind(partial(at_commit, "after", kill_runtime), 4, "runtime"),
    "runtime-before-push": Kind(partial(at_hook, "pre-receive", kill_runtime), 2, "runtime"),
    "runtime-after-push": Kind(partial(at_hook, "post-receive", kill_runtime), 2, "runtime"),
    "runtime-at-send": Kind(kill_runtime_at_send, 2, "runtime"),
    "runtime-at-sandbox": Kind(kill_runtime_at_sandbox, 2, "runtime", "local"),
    "sigterm": Kind(stop_runtime, 6, "runtime"),
    "sigterm-at-batch-check": _on_a_batch(at_hook, "batch-check", stop_runtime),
    "sigterm-after-push": Kind(partial(at_hook, "post-receive", stop_runtime), 1, "runtime"),
    "reload": Kind(partial(reload, False), 4, "runtime"),
    "reload-faulty": Kind(partial(reload, True), 2, "runtime"),
    "reload-at-batch-check": _on_a_batch(at_hook, "batch-check", partial(reload, False)),
    "database": Kind(kill_database, 3, "runtime", "mariadb"),
    "database-before-commit": Kind(
        partial(at_commit, "before", kill_database), 3, "runtime", "mariadb"
    ),
    "database-after-commit": Kind(
        partial(at_commit, "after", kill_database), 3, "runtime", "mariadb"
    ),
    "database-after-push": Kind(
        partial(at_hook, "post-receive", kill_database), 1, "runtime", "mariadb"
    ),
    "disk-full": Kind(fill_disk, 4, "runtime", "disk"),
    "disk-full-after-push": Kind(partial(fill_disk_at_hook, "post-receive"), 1, "runtime", "disk"),
    "runtime-at-batch-check": _on_a_batch(at_hook, "batch-check", kill_runtime),
    "runtime-before-batch-push": _on_a_batch(at_hook, "batch-pre-receive", kill_runtime),
    "runtime-after-batch-push": _on_a_batch(at_hook, "batch-post-receive", kill_runtime),
    "database-at-batch-check": _on_a_batch(at_hook, "batch-check", kill_database, needs="mariadb"),
    "database-after-batch-push": _on_a_batch(
        at_hook, "batch-post-receive", kill_database, needs="mariadb"
    ),
    "disk-full-at-batch-check": _on_a_batch(fill_disk_at_hook, "batch-check", needs="disk"),
    "disk-full-after-batch-push": _on_a_batch(
        fill_disk_at_hook, "batch-post-receive", needs="disk"
    ),
    "engine": Kind(kill_engine, 9, "engine"),
    "bot": Kind(kill_bot, 4, "bot"),
    "bot-before-send": Kind(partial(at_send, False, kill_bot), 3, "bot"),
    "bot-after-send": Kind(partial(at_send, True, kill_bot), 4, "bot"),
    "gateway-resumed": Kind(partial(drop_gateway, True), 5, "bot"),
    "gateway-new-session": Kind(partial(drop_gateway, False), 2, "bot"),
    "discord-429": Kind(partial(answer, 429), 12, "discord"),
    "discord-500": Kind(partial(answer, 500), 7, "discord"),
    "discord-503": Kind(partial(answer, 503), 12, "discord"),
    "discord-500-after-success": Kind(partial(answer, 500, succeeds=True), 7, "discord"),
    "forge-502": _on_a_review(fail_forge, 502),
    "forge-rate-limit": _on_a_review(fail_forge, "rate_limit"),
    "forge-secondary-limit": _on_a_review(fail_forge, "secondary_limit"),
    "forge-outage": _on_a_review(forge_outage),
    "forge-502-at-write": _on_a_review(at_forge_write, 502, None),
    "forge-answer-lost": _on_a_review(at_forge_write, "lost", None),
    "runtime-after-forge-write": _on_a_review(at_forge_write, "lost", kill_runtime, lane="runtime"),
    **_in_pool("machine", "machine", pool_faults.kill, at_random=True),
    "machine-at-sandbox": Kind(kill_machine_at_sandbox, 2, "machine", "pool"),
    **_in_pool("machine-gone", "machine", pool_faults.keep_down),
    **_in_pool("machine-frozen", "machine", pool_faults.freeze),
    **_in_pool("machine-drained", "machine", pool_faults.drain),
    **_in_pool("admin-drain", "machine", pool_faults.drain_by_admin),
    **_in_pool("link-hung", "machine", pool_faults.hang_link),
    **_in_pool("link-reset", "machine", pool_faults.reset_link, at_random=True),
    **_in_pool("temporal", "temporal", pool_faults.kill_temporal, False, at_random=True),
    **_in_pool("temporal-wiped", "temporal", pool_faults.kill_temporal, True),
    **_off_temporal("machine-temporal-hung", "machine", Cable.hanging),
    **_off_temporal("machine-temporal-reset", "machine", Cable.resetting),
    **_off_temporal("runtime-temporal-hung", "runtime", Cable.hanging),
    **_off_temporal("runtime-temporal-reset", "runtime", Cable.resetting),
}
