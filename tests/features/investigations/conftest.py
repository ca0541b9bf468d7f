import pytest

from agent_runtime.core.storage import Storage


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    made = Storage(tmp_path_factory.mktemp("data"))
    made.create()
    return made
