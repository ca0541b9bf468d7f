from typing import Any

from fastapi import Response


def responds_with(media_type: str) -> dict[str, Any]:
    """The arguments of a route that answers with something other than JSON."""
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}
