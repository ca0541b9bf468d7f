"""Whether the transcription service takes what Discord records."""

import struct

from agent_runtime.attachments import transcription
from agent_runtime.cli.checks.findings import Finding, failed, ok
from agent_runtime.core.config import Config
from agent_runtime.core.secrets import Secrets

_SILENT_FRAME = b"\xf8\xff\xfe"  # 20 ms of Opus.
_FRAMES_A_SECOND, _SAMPLES_A_SECOND = 50, 48_000
_FIRST, _LAST = 2, 4


async def check(config: Config) -> list[Finding]:
    if (service := config.transcription) is None:
        return [ok("voice", "Voice messages are off. A [transcription] section turns them on.")]
    file = "voice.ogg", silence(1), "audio/ogg"
    try:
        await transcription.transcribe(config, Secrets(config.own_secrets), file)
    except transcription.NotTranscribed as error:
        remedy = (
            "Check base_url, model and api_key_env under [transcription], and that the service "
            "is running and takes Ogg Opus. Until then, voice messages are refused."
        )
        return [failed("voice", str(error), remedy)]
    return [ok("voice", f"{service.model} took a second of Ogg Opus.")]


def silence(seconds: int) -> bytes:
    """A silent recording in Ogg Opus (RFC 7845), the format of Discord's voice messages."""
    head = b"OpusHead" + struct.pack("<BBHIhB", 1, 1, 0, _SAMPLES_A_SECOND, 0, 0)
    pages = [_page(0, _FIRST, 0, [head]), _page(1, 0, 0, [b"OpusTags" + bytes(8)])]
    for second in range(1, seconds + 1):
        flags, frames = _LAST * (second == seconds), [_SILENT_FRAME] * _FRAMES_A_SECOND
        pages.append(_page(second + 1, flags, second * _SAMPLES_A_SECOND, frames))
    return b"".join(pages)


def _page(number: int, flags: int, samples: int, packets: list[bytes]) -> bytes:
    before = b"OggS" + struct.pack("<BBqII", 0, flags, samples, 1, number)
    after = bytes([len(packets), *map(len, packets)]) + b"".join(packets)
    checksum = 0
    for byte in before + bytes(4) + after:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1) ^ (0x104C11DB7 if checksum >> 31 else 0)
    return before + struct.pack("<I", checksum) + after
