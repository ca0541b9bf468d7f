import pytest

from tests.support.engines import ENGINES, rigged


@pytest.fixture(params=["codex", "claude"])
async def rig(request, tmp_path):
    async with rigged(tmp_path, *ENGINES[request.param]) as rig:
        yield rig
