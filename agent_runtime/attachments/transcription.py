"""The client of an OpenAI-compatible `POST /audio/transcriptions`."""

import asyncio

import httpx
from pydantic import BaseModel, ValidationError

from agent_runtime.core.config import Config
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import say

_QUOTED = 200


class NotTranscribed(SimdeongError):
    code = "transcription_failed"


class _Transcript(BaseModel):
    text: str


class _Problem(BaseModel):
    message: str


class _Refusal(BaseModel):
    error: _Problem


async def transcribe(config: Config, secrets: Secrets, file: tuple[str, bytes, str]) -> str:
    """`file` is a name, the audio and its media type. Raises `NotTranscribed`."""
    service = config.transcription
    assert service
    headers = {}
    if variable := service.api_key_env:
        if not (key := config.environment.get(variable, "").strip()):
            raise NotTranscribed(say("voice.no_key", variable=variable))
        headers[b"Authorization"] = f"Bearer {key}".encode()
    # `json` is the one format that every model and server has.
    form = {"model": service.model, "response_format": "json"}
    form |= service.model_dump(include={"language", "prompt"}, exclude_none=True)
    url = f"{service.base_url.rstrip('/')}/audio/transcriptions"
    try:
        # Loading the certificates takes long enough to hold up other requests.
        client = await asyncio.to_thread(httpx.AsyncClient, timeout=None)
        async with asyncio.timeout(service.timeout_seconds), client:
            response = await client.post(url, headers=headers, data=form, files={"file": file})
    except TimeoutError:
        raise NotTranscribed(say("voice.timed_out", seconds=service.timeout_seconds)) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = _quoted(secrets, str(error) or type(error).__name__)
        raise NotTranscribed(say("voice.unreachable", cause=cause)) from None
    return _text_of(response, secrets)


def _text_of(response: httpx.Response, secrets: Secrets) -> str:
    if (status := response.status_code) == 401:  # Its message may repeat a part of the key.
        raise NotTranscribed(say("voice.bad_key", status=status))
    if not response.is_success:
        reason = _quoted(secrets, _reason(response) or response.reason_phrase)
        raise NotTranscribed(say("voice.refused", status=status, reason=reason))
    try:
        return _Transcript.model_validate_json(response.content).text
    except ValidationError:
        answer = _quoted(secrets, _reason(response))
        raise NotTranscribed(say("voice.bad_answer", answer=answer)) from None


def _reason(response: httpx.Response) -> str:
    try:
        return _Refusal.model_validate_json(response.content).error.message
    except ValidationError:
        return response.text


def _quoted(secrets: Secrets, text: str) -> str:
    return " ".join(secrets.mask(text[: 20 * _QUOTED]).split())[:_QUOTED].rstrip(".")
