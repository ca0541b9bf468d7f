"""Images for a prompt. They are sent as bytes, so the engine needs no access to the files."""

import base64
from pathlib import Path

from agent_runtime.core.decoding import image_type
from agent_runtime.core.sentences import say
from agent_runtime.engines.protocol import EngineError


def encode_image(path: Path) -> tuple[str, str]:
    """The media type, and the content in base64."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise EngineError(
            say("engine_error.image_unreadable", name=path.name, cause=str(error.strerror))
        ) from error
    if media_type := image_type(data):
        return media_type, base64.b64encode(data).decode()
    raise EngineError(say("engine_error.not_an_image", name=path.name))
