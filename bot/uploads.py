"""Passes Discord's attachments to the runtime at once, since their links expire."""

import asyncio
from collections.abc import Sequence

import aiohttp
import discord

from bot.models import UploadedFile
from bot.replies import UserError
from bot.runtime import Refusal, Runtime

# The bot holds a file in memory on its way to the runtime, which has its own, stated limits.
MAX_DOWNLOAD_BYTES = 25 * 2**20


async def upload(runtime: Runtime, files: Sequence[discord.Attachment]) -> list[UploadedFile]:
    return [await _upload(runtime, file) for file in files]


async def try_upload(
    runtime: Runtime, file: discord.Attachment, seconds: float
) -> UploadedFile | Refusal | UserError:
    """For a file that the request can do without. Returns the reason, if it is not passed on."""
    try:
        async with asyncio.timeout(seconds):
            return await _upload(runtime, file)
    except (Refusal, UserError) as error:
        return error
    except (discord.HTTPException, aiohttp.ClientError, OSError):
        return UserError("intake.file_slow")


async def content_of(file: discord.Attachment) -> bytes:
    if file.size > MAX_DOWNLOAD_BYTES:
        raise UserError("error.file_too_large", megabytes=MAX_DOWNLOAD_BYTES // 2**20)
    try:
        return await file.read()
    except (discord.NotFound, discord.Forbidden) as error:
        raise UserError("error.file_gone") from error


async def _upload(runtime: Runtime, file: discord.Attachment) -> UploadedFile:
    content = await content_of(file)
    return await runtime.post_for(UploadedFile, "/v1/attachments", content, name=file.filename)
