"""Discord as set-up sees it, on loopback: one server, whose parts a test can change."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.runtime import CHANNEL, LEAD_ROLE, MEMBER_ROLE

GUILD, BOT, BOT_ROLE, OWNER, FORUM = "900", "901", "902", "903", "904"


class Guild:
    token = "loopback.discord.token"

    def __init__(self):
        self.api = None
        self.application = {"id": BOT, "flags": 1 << 19}
        self.joined = [{"id": GUILD, "name": "Acme"}]
        self.roles = [
            role(GUILD, "@everyone"),
            role(BOT_ROLE, "Simdeong", permissions="309237763072", managed=True),
            role(MEMBER_ROLE, "개발팀"),
            role(LEAD_ROLE, "Tech Leads", mentionable=True),
        ]
        self.channels = [
            {"id": id, "name": name, "type": kind, "guild_id": GUILD, "position": 0}
            for id, name, kind in ((CHANNEL, "payments", 0), (FORUM, "결제", 15), ("5", "Voice", 2))
        ]

    @property
    def env(self):
        return {"SIMDEONG_DISCORD_API": self.api, "DISCORD_TOKEN": self.token}

    def routes(self):
        return {
            "/users/@me": {"id": BOT, "username": "Simdeong"},
            "/oauth2/applications/@me": self.application,
            "/users/@me/guilds": self.joined,
            f"/guilds/{GUILD}": {"id": GUILD, "owner_id": OWNER, "roles": self.roles},
            f"/guilds/{GUILD}/channels": self.channels,
            f"/guilds/{GUILD}/members/{BOT}": {"roles": [BOT_ROLE]},
            **{f"/channels/{each['id']}": each for each in self.channels},
        }


def role(id, name, **fields):
    return {"id": id, "name": name, "permissions": "0", "position": 0, **fields}


@contextmanager
def served_guild():
    guild = Guild()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = guild.routes().get(self.path)
            known = self.headers["Authorization"] == f"Bot {guild.token}"
            self.send_response(401 if not known else 404 if body is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps(body if known else None).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        guild.api = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield guild
        finally:
            server.shutdown()
