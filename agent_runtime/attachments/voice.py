"""Recordings: which are taken, and what they say."""

import asyncio
import io
import math
import re
from dataclasses import dataclass

from agent_runtime.attachments import transcription
from agent_runtime.core.config import Config
from agent_runtime.core.decoding import tidy
from agent_runtime.core.errors import Invalid
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import say


@dataclass(frozen=True)
class AudioFormat:
    extension: str
    media_type: str


OGG = AudioFormat("ogg", "audio/ogg")
_FORMATS = {
    rb"OggS\0.{22,80}(OpusHead|\x01vorbis)": OGG,
    rb"ID3[\x02-\x04]\0|\xff[\xfb\xfa\xf3\xf2\xe3]": AudioFormat("mp3", "audio/mpeg"),
    rb"\0...ftypM4A ": AudioFormat("m4a", "audio/mp4"),
    rb"RIFF....WAVE": AudioFormat("wav", "audio/wav"),
    rb"fLaC[\0\x80]": AudioFormat("flac", "audio/flac"),
}
# What a model writes for a sound that is no speech, such as [BLANK_AUDIO] or (wind blowing).
_NOT_SPEECH = re.compile(r"\[[^\[\]]{0,60}\]|\([^()]{0,60}\)|\W")


def format_of(data: bytes) -> AudioFormat | None:
    return next((form for sign, form in _FORMATS.items() if re.match(sign, data, re.S)), None)


async def listen(
    config: Config, secrets: Secrets, name: str, form: AudioFormat, data: bytes
) -> str:
    """The transcript, not yet masked."""
    if (service := config.transcription) is None:
        raise Invalid(say("voice.not_set_up"), code="voice_not_set_up")
    if (seconds := await asyncio.to_thread(_seconds, form, data)) is None:
        raise Invalid(say("voice.damaged", name=repr(secrets.mask(name))), code="unreadable_file")
    if seconds > service.max_seconds:
        why = say("voice.too_long", seconds=math.ceil(seconds), most=service.max_seconds)
        raise Invalid(why, code="voice_too_long")
    # Services tell the format by the name's extension. The sender's own name is not theirs to see.
    file = f"voice.{form.extension}", data, form.media_type
    try:
        text = await transcription.transcribe(config, secrets, file)
    except transcription.NotTranscribed as error:
        raise Invalid(say("voice.failed", cause=error.message), code=error.code) from None
    if not _NOT_SPEECH.sub("", text):
        raise Invalid(say("voice.silent"), code="voice_silent")
    return " ".join(tidy(text).split())


def _seconds(form: AudioFormat, data: bytes) -> float | None:
    from tinytag import TinyTag, TinyTagException

    try:
        return TinyTag.get(f"voice.{form.extension}", io.BytesIO(data), tags=False).duration
    except TinyTagException:
        return None
