"""What the gateway has told the bot lately, so that an ordinary reply needs no request to Discord.

It is only a shortcut. Whatever is not remembered here is fetched.
"""

from collections import deque
from datetime import timedelta
from typing import TypeVar

import discord

K = TypeVar("K")
V = TypeVar("V")

_KEPT = 2000
_MESSAGES_KEPT = 20
_WITH_ITS_FORWARD = timedelta(seconds=60)


class Recent:
    def __init__(self) -> None:
        self._said: dict[int, deque[int]] = {}
        """The ids of each thread's latest messages, but not the bot's. None between is missing."""
        self._members: dict[tuple[int, int], discord.Member] = {}
        self._forwards: dict[tuple[int, int], discord.Message] = {}
        self._commented: dict[int, discord.Message] = {}
        self._submitted: dict[int, None] = {}

    def note_thread(self, thread: discord.Thread) -> None:
        if thread.id not in self._said:
            _remember(self._said, thread.id, deque([thread.id], _MESSAGES_KEPT))

    def note(self, message: discord.Message) -> None:
        if message.guild is None or message.author == message.guild.me:
            return
        for person in (message.author, *message.mentions):
            if isinstance(person, discord.Member):
                _remember(self._members, (message.guild.id, person.id), person)
        place = message.channel.id
        if isinstance(message.channel, discord.Thread):
            said = self._said.get(place, deque(maxlen=_MESSAGES_KEPT))
            said.append(message.id)
            _remember(self._said, place, said)
        elif message.message_snapshots:
            _remember(self._forwards, (place, message.author.id), message)
        else:
            forward = self._forwards.pop((place, message.author.id), None)
            if forward and message.created_at - forward.created_at <= _WITH_ITS_FORWARD:
                _remember(self._commented, message.id, forward)

    def note_submitted(self, message: discord.Message) -> None:
        _remember(self._submitted, message.id, None)

    def was_submitted(self, message: discord.Message) -> bool:
        return message.id in self._submitted

    def note_gap(self) -> None:
        """Call when messages may have been missed."""
        self._said.clear()

    def nobody_spoke(self, thread_id: int, after: int, before: int) -> bool:
        said = self._said.get(thread_id)
        return bool(said and said[0] <= after and not any(after < each < before for each in said))

    def member(self, guild: discord.Guild, user_id: int) -> discord.Member | None:
        return self._members.get((guild.id, user_id)) or guild.get_member(user_id)

    def forward_before(self, message: discord.Message) -> discord.Message | None:
        """In a channel: Discord sends the comment on a forward as a second message."""
        return self._commented.get(message.id)


def _remember(kept: dict[K, V], key: K, value: V) -> None:
    kept.pop(key, None)
    kept[key] = value
    if len(kept) > _KEPT:
        del kept[next(iter(kept))]
