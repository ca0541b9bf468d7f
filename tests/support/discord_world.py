"""One Discord server in memory: its channels, its messages and the documented limits."""

import re
import time
from datetime import UTC, datetime

TEXT, PUBLIC_THREAD, PRIVATE_THREAD, FORUM = 0, 11, 12, 15
EPHEMERAL = 64
REQUIRE_TAG = 1 << 4
VIEW_CHANNEL, READ_HISTORY, MANAGE_THREADS = 1 << 10, 1 << 16, 1 << 34
NONCE_SECONDS = 120
MAX_FILE_BYTES = 10 * 2**20

_EPOCH_MS = 1420070400000
_STARTED = "2026-01-01T00:00:00+00:00"


class Refused(Exception):
    def __init__(self, status, code, message):
        super().__init__(message)
        self.status, self.code = status, code


def require(condition, what):
    if not condition:
        raise Refused(400, 50035, f"Invalid Form Body: {what}")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def controls(holder):
    """The buttons, menus and fields of a message or a modal."""
    return [
        control
        for row in holder.get("components") or []
        for control in row.get("components") or [row["component"]]
    ]


def check_components(holder):
    rows = holder.get("components") or []
    require(len(rows) <= 5 and all(len(row.get("components", ())) <= 5 for row in rows), "rows")
    require(all(1 <= len(row["label"]) <= 45 for row in rows if "label" in row), "field label")
    ids = [control["custom_id"] for control in controls(holder) if "custom_id" in control]
    require(len(set(ids)) == len(ids) and all(len(each) <= 100 for each in ids), "custom_id")
    for control in controls(holder):
        require(len(control.get("label") or "") <= 80, "label")
        require(len(control.get("url") or "") <= 512, "url")
        if "options" in control:
            require(1 <= len(control["options"]) <= 25, "options")
            texts = [str(text) for option in control["options"] for text in option.values()]
            require(all(1 <= len(text) <= 100 for text in texts), "option text")


def check_command(command):
    for holder in ("name", "description"):
        texts = [command.get(holder, ""), *(command.get(f"{holder}_localizations") or {}).values()]
        require(all(len(text) <= (32 if holder == "name" else 100) for text in texts), texts)
    require(len(command.get("options") or []) <= 25, "options")
    for option in command.get("options") or []:
        check_command(option)


class World:
    """Not thread-safe: the server holds one lock around every use."""

    def __init__(self, emit):
        self.emit = emit
        self.cdn = ""
        self._last_id = 0
        self.guild_id = self.new_id()
        self.locale = "en-US"
        self.roles, self.members, self.channels, self.messages, self.files = {}, {}, {}, {}, {}
        self.nonces = {}
        self.denied = set()
        """(channel id, permission) pairs. A thread inherits those of its channel."""
        self.pings = []
        """(message id, user or role id), for each mention that notified someone."""
        self.thread_members = set()
        """(thread id, user id) pairs."""
        self.add_role("@everyone", self.guild_id, VIEW_CHANNEL | READ_HISTORY)
        self.bot = self.add_member("Simdeong", bot=True)

    def new_id(self):
        self._last_id = max(self._last_id + 1, (int(time.time() * 1000) - _EPOCH_MS) << 22)
        return str(self._last_id)

    def add_role(self, name, role_id=None, permissions=0):
        role_id = str(role_id or self.new_id())
        self.roles[role_id] = {"id": role_id, "name": name, "position": 0}
        self.roles[role_id]["permissions"] = str(permissions)
        self.emit("GUILD_ROLE_CREATE", {"guild_id": self.guild_id, "role": self.roles[role_id]})
        return role_id

    def add_member(self, name, roles=(), *, bot=False):
        user = {"id": self.new_id(), "username": name, "discriminator": "0", "avatar": None}
        member = {"user": user | {"bot": bot}, "roles": list(roles), "joined_at": _STARTED}
        self.members[user["id"]] = member | {"flags": 0}
        return user["id"]

    def add_channel(self, name, kind=TEXT, channel_id=None, **fields):
        channel_id = str(channel_id or self.new_id())
        self.messages[channel_id] = {}
        self.channels[channel_id] = {
            "id": channel_id,
            "guild_id": self.guild_id,
            "type": kind,
            "name": name,
            "position": 0,
            "last_message_id": None,
            **fields,
        }
        created = self.channels[channel_id] | {"newly_created": True}
        self.emit("THREAD_CREATE" if fields else "CHANNEL_CREATE", created)
        return channel_id

    def add_thread(self, parent_id, name, owner, thread_id=None, kind=PUBLIC_THREAD, tags=()):
        require(1 <= units(name) <= 100, "name")
        if thread_id in self.channels:
            raise Refused(400, 160004, "A thread has already been created for this message")
        state = {"archived": False, "locked": False, "auto_archive_duration": 1440}
        thread_id = self.add_channel(
            name,
            kind,
            thread_id,
            applied_tags=list(tags),
            parent_id=parent_id,
            owner_id=owner,
            message_count=0,
            member_count=1,
            thread_metadata=state | {"archive_timestamp": _STARTED},
        )
        self.thread_members.add((thread_id, owner))
        return thread_id

    def change_channel(self, channel_id, **fields):
        self.channel(channel_id).update(fields)
        self.emit("CHANNEL_UPDATE", self.channel(channel_id))

    def check_tags(self, forum_id, tags):
        """The bot lacks Manage Threads, so it may apply no moderated tag."""
        forum = self.channel(forum_id)
        offered = {tag["id"]: tag for tag in forum.get("available_tags", ())}
        require(len(tags) <= 5 and set(tags) <= set(offered), "applied_tags")
        if any(offered[tag]["moderated"] for tag in tags):
            raise Refused(403, 50013, "Missing Permissions")
        if forum.get("flags", 0) & REQUIRE_TAG and not tags:
            raise Refused(400, 40067, "A tag is required to create a forum post in this channel")

    def change_thread(self, thread_id, **state):
        self.channel(thread_id)["thread_metadata"].update(state)
        self.emit("THREAD_UPDATE", self.channel(thread_id))

    def channel(self, channel_id):
        if channel_id not in self.channels:
            raise Refused(404, 10003, "Unknown Channel")
        return self.channels[channel_id]

    def message(self, channel_id, message_id):
        self.channel(channel_id)
        if message_id not in self.messages[channel_id]:
            raise Refused(404, 10008, "Unknown Message")
        return self.messages[channel_id][message_id]

    def permit(self, channel_id, permission):
        home = self.channel(channel_id).get("parent_id", channel_id)
        if (home, permission) in self.denied:
            raise Refused(403, 50013, "Missing Permissions")

    def require_unlocked(self, channel_id):
        if self.channel(channel_id).get("thread_metadata", {}).get("locked"):
            raise Refused(403, 160005, "Thread is locked")

    def guild(self):
        channels = list(self.channels.values())
        return {
            "id": self.guild_id,
            "name": "Loopback",
            "unavailable": False,
            "preferred_locale": self.locale,
            "roles": list(self.roles.values()),
            "members": [self.members[self.bot]],
            "channels": [each for each in channels if "thread_metadata" not in each],
            "threads": self.active_threads(),
        }

    def active_threads(self):
        threads = [each for each in self.channels.values() if "thread_metadata" in each]
        return [each for each in threads if not each["thread_metadata"]["archived"]]

    def bot_sends(self, channel_id, body, files, message_id=None):
        in_thread = "thread_metadata" in self.channel(channel_id)
        self.permit(channel_id, "send_messages_in_threads" if in_thread else "send_messages")
        self.require_unlocked(channel_id)
        if files:
            self.permit(channel_id, "attach_files")
        nonce = body.get("nonce")
        require(len(nonce or "") <= 25, "nonce")
        first, at = self.nonces.get(nonce, (None, 0))
        if first and body.get("enforce_nonce") and time.monotonic() - at < NONCE_SECONDS:
            return first
        message = self.post(channel_id, self.bot, body, files, message_id)
        if nonce:
            self.nonces[nonce] = (message, time.monotonic())
        return message

    def post(self, channel_id, author, body, files=(), message_id=None):
        channel = self.channel(channel_id)
        if channel["type"] == FORUM:
            raise Refused(400, 50008, "Cannot send messages in a non-text channel")
        message = self.draft(channel_id, author, body, files, message_id)
        if channel.get("thread_metadata", {}).get("archived"):
            self.change_thread(channel_id, archived=False)
        self.messages[channel_id][message["id"]] = message
        channel["last_message_id"] = message["id"]
        self._ping(message, body)
        self.announce(message)
        return message

    def announce(self, message, event="MESSAGE_CREATE"):
        """Only the gateway's copy of a message says who its author is in the server."""
        member = {k: v for k, v in self.members[message["author"]["id"]].items() if k != "user"}
        self.emit(event, message | {"guild_id": self.guild_id, "member": member})

    def draft(self, channel_id, author, body, files=(), message_id=None):
        message = {
            "id": message_id or self.new_id(),
            "channel_id": channel_id,
            "author": self.members[author]["user"],
            "type": 0,
            "flags": body.get("flags", 0),
            "timestamp": datetime.now(UTC).isoformat(),
            "content": "",
            "components": [],
            "attachments": [],
            "embeds": body.get("embeds", []),
        }
        if reference := body.get("message_reference"):
            answered = self.messages[channel_id].get(str(reference["message_id"]))
            message |= {"type": 19, "message_reference": reference, "referenced_message": answered}
        self._fill(message, body, files)
        return message

    def edit(self, message, body, files=()):
        self._fill(message, body, files)
        message["edited_timestamp"] = datetime.now(UTC).isoformat()
        if "allowed_mentions" not in body:
            self._ping(message, body)
        return message

    def _fill(self, message, body, files):
        require(units(body.get("content") or "") <= 2000, "content")
        require(len(files) <= 10, "attachments")
        check_components(body)
        if any(len(data) > MAX_FILE_BYTES for _, data in files):
            raise Refused(413, 40005, "Request entity too large")
        changed = message | {key: body[key] for key in ("content", "components") if key in body}
        changed["content"] = text = (changed["content"] or "").strip()
        if files or body.get("attachments") == []:
            changed["attachments"] = [self.attach(name, data) for name, data in files]
        if not (text or changed["attachments"] or changed["components"] or changed["embeds"]):
            raise Refused(400, 50006, "Cannot send an empty message")
        named = re.findall(r"<@!?(\d+)>", text)
        changed["mentions"] = [self.members[each]["user"] for each in named if each in self.members]
        changed["mention_roles"] = re.findall(r"<@&(\d+)>", text)
        message.update(changed)

    def attach(self, name, data):
        file_id = self.new_id()
        self.files[file_id] = data
        url = f"{self.cdn}/{file_id}"
        return {"id": file_id, "filename": name, "size": len(data), "url": url, "proxy_url": url}

    def _ping(self, message, body):
        if message["author"]["id"] != self.bot:
            return
        allowed = body.get("allowed_mentions", {"parse": ["users", "roles", "everyone"]})
        for kind, pattern in (
            ("users", r"<@!?(\d+)>"),
            ("roles", r"<@&(\d+)>"),
            ("everyone", "@(everyone|here)"),
        ):
            for target in dict.fromkeys(re.findall(pattern, message["content"])):
                if kind in allowed.get("parse", ()) or target in map(str, allowed.get(kind, ())):
                    self.pings.append((message["id"], target))
