"""A Discord on loopback, and the real bot as a separate process that talks to it.

with LoopbackDiscord() as discord:
    lead = discord.add_role("lead")
    channel, ada = discord.add_channel("payments"), discord.add_member("ada", [lead])
    with BotProcess(discord, runtime_url, token_file) as bot:
        thread = discord.mention(ada, channel, "fix the fee")["id"]
        discord.click(ada, discord.wait_for(thread, "Land this change?"), "approve")

Ids are strings, and messages are Discord's own JSON, which changes in place as they are edited.
Every method blocks, and may be called from any thread.
"""

import os
import re
import tempfile
import time
from pathlib import Path

from tests.support import launcher
from tests.support.discord_rest import Interaction
from tests.support.discord_server import Fault, Server
from tests.support.discord_world import (
    FORUM,
    PRIVATE_THREAD,
    PUBLIC_THREAD,
    REQUIRE_TAG,
    TEXT,
    VIEW_CHANNEL,
    controls,
)

ROOT = Path(__file__).parents[2]
_GUILD_MESSAGE_TYPING = 1 << 11
_OPTION_TYPES = {str: 3, int: 4, bool: 5, tuple: 11}


class LoopbackDiscord(Server):
    def add_role(self, name, role_id=None, permissions=0):
        with self.changed:
            return self.world.add_role(name, role_id, permissions)

    def add_member(self, name, roles=(), *, bot=False):
        with self.changed:
            return self.world.add_member(name, roles, bot=bot)

    def add_channel(self, name, channel_id=None, *, forum=False):
        with self.changed:
            return self.world.add_channel(name, FORUM if forum else TEXT, channel_id)

    def add_thread(self, user, channel, name, *, private=False):
        with self.changed:
            kind = PRIVATE_THREAD if private else PUBLIC_THREAD
            return self.world.add_thread(channel, name, user, kind=kind)

    def add_post(self, user, forum, title, text, *, mention=False, tags=()):
        """A forum post is a thread whose first message has the thread's id."""
        with self.changed:
            post = self.world.add_thread(forum, title, user, tags=tags)
            content = f"<@{self.world.bot}> {text}" if mention else text
            return self.world.post(post, user, {"content": content}, message_id=post)["id"]

    def set_tags(self, forum, *names, moderated=(), required=True):
        """Gives the id of each tag, by its name."""
        with self.changed:
            plain = {"emoji_id": None, "emoji_name": None}
            tags = [
                plain | {"id": self.world.new_id(), "name": name, "moderated": name in moderated}
                for name in names
            ]
            self.world.change_channel(forum, available_tags=tags, flags=REQUIRE_TAG * required)
        return {tag["name"]: tag["id"] for tag in tags}

    def hide(self, channel, *users):
        """Denies these people View Channel there, and nobody else."""
        denial = {"type": 1, "allow": "0", "deny": str(VIEW_CHANNEL)}
        with self.changed:
            overwrites = [denial | {"id": user} for user in users]
            self.world.change_channel(channel, permission_overwrites=overwrites)

    def archive(self, thread, *, locked=False):
        with self.changed:
            self.world.change_thread(thread, archived=True, locked=locked)

    def delete(self, message):
        with self.changed:
            del self.world.messages[message["channel_id"]][message["id"]]

    def delete_thread(self, thread):
        with self.changed:
            self.world.emit("THREAD_DELETE", self.world.channels.pop(thread))
            del self.world.messages[thread]

    def forget_nonces(self):
        """As if some minutes had passed."""
        self.world.nonces.clear()

    def inject(self, method, path, status, *, times=1, succeeds=False, containing="", code=0):
        """Answer `status` to requests for `path`, in which `*` is any id. None never answers.

        With `succeeds`, the request takes effect all the same.
        """
        pattern = re.compile(path.replace("*", "[^/]+"))
        self.faults.append(Fault(method, pattern, status, times, succeeds, containing, code))
        return self.faults[-1]

    def say(self, user, channel, text="", *, files=(), reply_to=None, embeds=()):
        """`files` are (name, bytes) pairs."""
        body = {"content": text, "embeds": list(embeds)}
        if reply_to:
            body["message_reference"] = {"message_id": reply_to["id"], "channel_id": channel}
        with self.changed:
            return self.world.post(channel, user, body, files)

    def mention(self, user, channel, text="", **options):
        """In a channel, the message's id is also that of the thread that the bot will open."""
        return self.say(user, channel, f"<@{self.world.bot}> {text}", **options)

    def edit(self, message, text):
        with self.changed:
            self.world.announce(self.world.edit(message, {"content": text}), "MESSAGE_UPDATE")

    def forward(self, user, channel, original):
        """A forward has no content of its own, and its copy of the original has no author."""
        kept = ("type", "content", "embeds", "attachments", "components", "flags", "timestamp")
        copy = {key: original[key] for key in kept} | {"edited_timestamp": None}
        origin = {"type": 1, "channel_id": original["channel_id"], "message_id": original["id"]}
        fields = {"message_reference": origin, "message_snapshots": [{"message": copy}]}
        return self._post_without_text(user, channel, flags=1 << 14, **fields)

    def speak(self, user, channel, recording):
        with self.changed:
            file = self.world.attach("voice-message.ogg", recording)
        file |= {"content_type": "audio/ogg", "duration_secs": 2.0, "waveform": "AAAA"}
        return self._post_without_text(user, channel, flags=1 << 13, attachments=[file])

    def say_in_components(self, user, channel, components):
        return self._post_without_text(user, channel, flags=1 << 15, components=components)

    def _post_without_text(self, user, channel, **fields):
        with self.changed:
            message = self.world.draft(channel, user, {"content": "-"}) | {"content": ""} | fields
            self.world.messages[channel][message["id"]] = message
            self.world.channel(channel)["last_message_id"] = message["id"]
            self.world.announce(message)
        return message

    def link(self, message):
        path = f"{self.world.guild_id}/{message['channel_id']}/{message['id']}"
        return f"https://discord.com/channels/{path}"

    def start_typing(self, user, channel):
        """Discord tells only a bot that has asked for the intent."""
        with self.changed:
            event = {"channel_id": channel, "guild_id": self.world.guild_id, "user_id": user}
            event |= {"timestamp": int(time.time()), "member": self.world.members[user]}
            if self.intents & _GUILD_MESSAGE_TYPING:
                self.world.emit("TYPING_START", event)

    def replay(self, message):
        with self.changed:
            self.world.announce(message)

    def click(self, user, message, verb, *values, locale="en-US"):
        """Use the control whose custom_id starts with `verb`; `values` are a menu's choice."""
        control = next(c for c in controls(message) if c.get("custom_id", "").startswith(verb))
        data = {"custom_id": control["custom_id"], "component_type": control["type"]}
        data["values"] = list(values)
        return self._interact(3, user, message["channel_id"], data, locale, message)

    def submit(self, user, opened, *values, locale="en-US"):
        """Fill in the modal that the interaction `opened` brought up."""
        rows = [
            {"type": 18, "component": {"type": 4, "custom_id": box["custom_id"], "value": value}}
            for box, value in zip(controls(opened.modal), values, strict=True)
        ]
        data = {"custom_id": opened.modal["custom_id"], "components": rows}
        return self._interact(5, user, opened.channel_id, data, locale, opened.message)

    def slash(self, user, channel, command, /, *, locale="en-US", focused=None, **options):
        """A file is a (name, bytes) pair. With `focused`, ask for that option's autocomplete."""
        with self.changed:
            files = {k: self.world.attach(*v) for k, v in options.items() if type(v) is tuple}
        given = [
            {"name": name, "type": _OPTION_TYPES[type(value)], "value": value}
            | ({"value": files[name]["id"]} if name in files else {})
            | ({"focused": True} if name == focused else {})
            for name, value in options.items()
        ]
        name, _, leaf = command.partition(" ")
        given = [{"name": leaf, "type": 1, "options": given}] if leaf else given
        data = {"id": "1", "name": name, "type": 1, "options": given}
        data["resolved"] = {"attachments": {file["id"]: file for file in files.values()}}
        return self._interact(4 if focused else 2, user, channel, data, locale)

    def message_menu(self, user, message, name, *, locale="en-US"):
        data = {"id": "1", "name": name, "type": 3, "target_id": message["id"]}
        data["resolved"] = {"messages": {message["id"]: message}}
        return self._interact(2, user, message["channel_id"], data, locale)

    def _interact(self, kind, user, channel, data, locale, message=None):
        """Returns once the bot has acknowledged the interaction, or Discord has given up on it."""
        world = self.world
        with self.changed:
            interaction = Interaction(world.new_id(), channel, message)
            self.interactions[interaction.id] = interaction
            event = {"id": interaction.id, "token": interaction.id, "type": kind, "version": 1}
            event |= {"application_id": world.bot, "guild_id": world.guild_id, "locale": locale}
            event |= {"channel": world.channel(channel), "member": world.members[user]}
            event |= {"data": data, "attachment_size_limit": 10 * 2**20}
            world.emit("INTERACTION_CREATE", event | ({"message": message} if message else {}))
            self.changed.wait_for(
                lambda: interaction.answered_after is not None, self.answer_within
            )
        return interaction

    def posted(self, channel, containing=""):
        """The bot's messages there, oldest first."""
        with self.changed:
            return [
                message
                for message in self.world.messages.get(channel, {}).values()
                if message["author"]["id"] == self.world.bot and containing in message["content"]
            ]

    def files(self, message):
        return {each["filename"]: self.world.files[each["id"]] for each in message["attachments"]}

    def wait(self, condition, timeout=60):
        """The first true value of `condition`, which is tried after each request of the bot's."""
        with self.changed:
            if found := self.changed.wait_for(condition, timeout):
                return found
            calls = (f"{c.method} {c.path} {c.status} {c.body!s:.200}" for c in self.calls[-12:])
            raise TimeoutError("\n".join(["Discord waited in vain. The last requests:", *calls]))

    def wait_for(self, channel, containing, timeout=60):
        """The bot's newest message there with this text."""
        return self.wait(lambda: self.posted(channel, containing), timeout)[-1]

    def answer_to(self, interaction, containing=""):
        """The bot's reply to an interaction, private or not."""
        replies = interaction.replies
        return self.wait(lambda: [each for each in replies if containing in each["content"]])[-1]


class BotProcess:
    """`python -m bot`. `token` is the runtime's token for the bot, or the Path of its file."""

    def __init__(self, discord, runtime_url, token, **environment):
        self._discord = discord
        self.environment = {
            "PATH": os.environ["PATH"],
            "DISCORD_TOKEN": discord.token,
            "SIMDEONG_URL": runtime_url,
            "SIMDEONG_BOT_TOKEN_FILE" if isinstance(token, Path) else "SIMDEONG_BOT_TOKEN": str(
                token
            ),
            "SIMDEONG_DISCORD_API": discord.api,
            "SIMDEONG_DISCORD_GATEWAY": discord.gateway,
        } | environment
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self, *, wait=True):
        """Returns once the bot has identified, so that it hears whatever is said from then on."""
        before = self._discord.identifies
        descriptor, name = tempfile.mkstemp(suffix=".log")
        os.close(descriptor)
        self._log = Path(name)
        self.process = launcher.start("bot", cwd=ROOT, env=self.environment, log=self._log)
        deadline = time.monotonic() + 60
        while wait and self._discord.identifies == before:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The bot did not connect:\n{self.kill()}")
            with self._discord.changed:
                self._discord.changed.wait(0.1)
        return self

    @property
    def log(self):
        return self._log.read_text()

    def kill(self):
        """SIGKILL. Returns what the bot logged."""
        if self.process is None:
            return ""
        self.process.kill()
        self.process.wait()
        self.process, log = None, self.log
        self._log.unlink()
        return log
