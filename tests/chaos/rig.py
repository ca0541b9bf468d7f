"""One round's installation: runtime, bot, database, origin, model, Discord, GitHub and pool."""

import socket
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
from sqlalchemy.exc import OperationalError

from tests.chaos import host
from tests.chaos.pool import Pool
from tests.chaos.snare import SnaringModel
from tests.chaos.witness import witnessing
from tests.support.databases import plain_engine
from tests.support.discord_loopback import BotProcess, LoopbackDiscord
from tests.support.github import github
from tests.support.repos import MONOREPO, git
from tests.support.runtime import CHANNEL, LEAD_ROLE, MEMBER_ROLE, WORKERS, Installation, merged
from tests.support.waiting import eventually

CHANNELS = {
    "payments": CHANNEL,
    "trunk": "4" * 18,
    "desk": "5" * 18,
    "forge": "6" * 18,
    "thread": "7" * 18,
}
"""`payments` lands by branch and `trunk` by merge, after `check.py`.

At `desk`, a lead takes the mentions. `forge` lands by pull request, after a check and a review.
`thread` keeps one branch and pull request for a thread, and people merge those into `develop`.
"""
OWNER, REVIEWER = "owner", "mina"
"""Who approves for kms-api at `trunk` and `thread`, and who comments on pull requests."""
BY_HAND = "By hand"
"""The subject of a colleague's commit."""

_ONE_WORKER = {"repo": "origin.git", "default_worker": "wallet-api", "workers": WORKERS}
_OWNED = merged(_ONE_WORKER, {"workers": {"kms-api": {"approvers": [OWNER]}}})
_FILES = MONOREPO | {"check.py": Path(__file__).with_name("check.py").read_text()}
_CONFIG = {
    "limits": {
        "spare_engine": True,
        "idle_engine_seconds": 3,
        "drain_seconds": 0.5,
        "requests_per_minute": 100_000,
    },
    "roles": {OWNER: {"can": ["approve"]}},
    "projects": {
        "payments": _ONE_WORKER,
        "trunk": _OWNED | {"channels": [CHANNELS["trunk"]], "land": "merge"},
        "desk": {"repo": "origin.git", "channels": [CHANNELS["desk"]], "workers": WORKERS},
        "forge": {
            **merged(_ONE_WORKER, {"workers": {"wallet-api": {"checks": ["test -f app.py"]}}}),
            "channels": [CHANNELS["forge"]],
            "land": "pull_request",
            "review": True,
        },
        "thread": {
            **_OWNED,
            "channels": [CHANNELS["thread"]],
            "branch": "develop",
            "land": "pull_request",
            "branch_name": "simdeong/{slug}",
            "pull_requests": {"poll_seconds": 1, "people": {REVIEWER: ["member"]}},
        },
    },
}
# Holds one push until the harness removes the sprung trap, and ends with the status in the trap.
# A `batch-` trap waits for a push of several commits to main.
_HOOK = f"""#!/bin/sh
read old new ref
[ "$(git log -1 --format=%s "$new")" = "{BY_HAND}" ] && exit 0
trap="../$(basename "$0")" batch="../batch-$(basename "$0")"
if [ -e "$batch.trap" ] && [ "$ref" = refs/heads/main ]; then
    [ "$(git rev-list --count "$old..$new")" -gt 1 ] && trap=$batch
fi
mv "$trap.trap" "$trap.sprung" 2>/dev/null || exit 0
status=$(cat "$trap.sprung")
while [ -e "$trap.sprung" ]; do sleep 0.02; done
exit "$status"
"""


class Rig:
    def __init__(self, folder, model, discord, hub, witness, mariadb, disk, pool, sabotage):
        self.folder, self.model, self.discord, self.hub = folder, model, discord, hub
        self.witness, self.mariadb, self.disk, self.pool = witness, mariadb, disk, pool
        self.local = not pool or pool.layout.local
        """Whether agents work on the runtime's own host."""
        self.lapses = []
        """What went wrong in a planned stop or a reload, as seen by the fault that caused it."""
        database = {"database_url": mariadb.url} if mariadb else {}
        checked = {"network": True, "checks": [f"python3 -B ../check.py {witness.url}"]}
        projects = {
            "forge": {"github": hub.settings},
            "thread": {"github": hub.settings},
            "trunk": {"workers": {"wallet-api": checked}},
        }
        config, env = merged(_CONFIG | database, {"projects": projects}), {"GITHUB_TOKEN": "dummy"}
        config |= {"machines": pool.settings} if pool else {}
        self.site = site = Installation(folder, model, config=config, files=_FILES, env=env)
        git(site.origin.path, "config", "core.logAllRefUpdates", "true")
        git(site.origin.path, "branch", "develop", "main")
        hub.origin = site.origin
        self.database = plain_engine(site.database_url)
        (site.origin.path / "hooks").mkdir()
        for name in ("pre-receive", "post-receive"):
            (site.origin.path / "hooks" / name).write_text(_HOOK)
            (site.origin.path / "hooks" / name).chmod(0o755)

        discord.add_role("member", MEMBER_ROLE)
        discord.add_role("lead", LEAD_ROLE)
        self.ada = discord.add_member("ada", [MEMBER_ROLE])
        self.lee = discord.add_member("lee", [LEAD_ROLE])
        for name, channel in CHANNELS.items():
            discord.add_channel(name, channel)

        self.runtime = host.Program("runtime", folder, site.env, sabotage)
        environment = BotProcess(discord, site.url, site.data / "bot.token").environment
        self.bot = host.Program("bot", folder, environment, sabotage)
        eventually(self.listening)
        if pool:
            pool.start_machines(site, sabotage)
            pool.wait_for_machines()
            model.machine_of = self._machine_of
        self.member, self.lead, self.admin = site.member, site.lead, site.admin
        self.owner = site.caller(OWNER)
        # What people say before the bot's very first start is not a request.
        eventually(lambda: all(p["cursor"] for p in site.bot.items("/v1/discord/places")))

    @property
    def machines(self):
        return list(self.pool.machines.values()) if self.pool else []

    @property
    def data_folders(self):
        """Of each host that has checkouts, by its name as a machine."""
        return {"local": self.site.data} | {each.name: each.data for each in self.machines}

    def _machine_of(self, prompt):
        """The remote machine on which this request's turn is going on, if any."""
        with suppress(OperationalError):
            for (name,) in self.rows(
                "SELECT machine FROM runs JOIN conversations ON conversations.id = conversation_id "
                f"WHERE held AND prompt = '{prompt}'"
            ):
                return name if name in self.pool.machines else None
        return None

    def listening(self):
        address = ("127.0.0.1", httpx.URL(self.site.url).port)
        with suppress(OSError), socket.create_connection(address, timeout=1):
            return bool(self.runtime.life)
        return False

    def ready(self):
        with suppress(httpx.TransportError):
            return self.admin.get("/readyz").is_success
        return False

    def rows(self, query):
        """Straight from the database, past the runtime."""
        with self.database.connect() as conn:
            return conn.exec_driver_sql(query.replace("%", "%%") if self.mariadb else query).all()


@contextmanager
def rigged(top, backend, layout, *, own_disk, sabotage):
    """`layout` is that of the pool, or None."""
    (folder := top / "site").mkdir()
    with ExitStack() as stack:
        disk = host.Disk(folder / "data") if own_disk else None
        if disk:
            stack.callback(disk.unmount)
        model = stack.enter_context(SnaringModel())
        discord = stack.enter_context(LoopbackDiscord())
        hub = stack.enter_context(github())
        witness = stack.enter_context(witnessing(folder))
        stack.callback(host.kill_descendants)
        mariadb = host.MariaDB(folder) if backend == "mariadb" else None
        pool = layout and stack.enter_context(closing(Pool(top, layout, may_hide=own_disk)))
        rig = Rig(folder, model, discord, hub, witness, mariadb, disk, pool, sabotage)
        stack.callback(rig.site.close)
        yield rig
