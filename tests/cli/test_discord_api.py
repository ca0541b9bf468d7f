import httpx
import pytest

from agent_runtime.cli.discord_api import Discord
from agent_runtime.core.errors import Unavailable

API = "http://127.0.0.1/api"


def test_a_rate_limit_is_waited_out_once(respx_mock):
    limited = httpx.Response(429, headers={"retry-after": "0"})
    answers = [limited, httpx.Response(200, json={"id": "1"}), limited, limited]
    route = respx_mock.get(url__startswith=API).mock(side_effect=answers)

    with pytest.raises(Unavailable, match="Discord answered 429"):
        Discord("token", {"SIMDEONG_DISCORD_API": API})
    assert route.call_count == 4
