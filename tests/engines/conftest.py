import pytest

from tests.support.engines import rigged

ENGINES = {
    "codex": ("codex", "gpt-5.5"),
    "codex-js": ("codex", "gpt-6.1-sol"),
    "claude": ("claude", "claude-opus-5-6"),
}


@pytest.fixture(params=["codex", "claude"])
async def rig(request, tmp_path):
    async with rigged(tmp_path, *ENGINES[request.param]) as rig:
        yield rig
