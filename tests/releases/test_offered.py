"""Nothing that a release offered has gone or narrowed."""

from copy import deepcopy

import pytest

from tests.releases.comparing import missing, withdrawn
from tests.releases.pinned import RELEASES, document
from tests.releases.surface import routes, surface
from tests.support.runtime import installed


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("site")) as site:
        return routes(site.member.ok("GET", "/openapi.json")) | surface()


def offered(release):
    return routes(document(release, "openapi")) | document(release, "surface")


@pytest.mark.parametrize("release", RELEASES)
def test_all_that_a_release_offered_is_still_offered(release, today):
    assert list(withdrawn(offered(release), today)) == []


@pytest.fixture(scope="module")
def first():
    return offered("5245b60")


RUN = "GET /v1/runs/{run_id} 200 application/json gives"
REQUEST = "POST /v1/runs", "properties", "application/json"
LIMITS = "simdeong.toml", "properties", "limits", "properties"
GONE = object()


@pytest.mark.parametrize(
    ("path", "value", "complaint"),
    [
        (["POST /v1/runs"], GONE, "POST /v1/runs is gone"),
        (["schema Run"], GONE, "schema Run is gone"),
        (["GET /v1/runs", "properties", "query state"], GONE, "query state is gone"),
        ([RUN, "properties", "worker"], GONE, "worker is gone"),
        ([RUN, "properties", "id", "type"], "integer", "was string, and is integer"),
        ([RUN, "properties", "id", "anyOf"], [{}, {"type": "null"}], "id can now be null"),
        ([RUN, "properties", "state", "enum"], ["queued"], "lost 'finished'"),
        ([RUN, "required"], [], "id may be left out"),
        ([*REQUEST, "required"], ["prompt"], "prompt is now required"),
        ([*REQUEST, "properties", "prompt", "maxLength"], 9, "200000 became 9"),
        ([*REQUEST, "properties", "prompt", "enum"], ["a"], "lost 'any value'"),
        ([*REQUEST, "properties", "extra_paths", "items", "pattern"], "a", "None became 'a'"),
        ([*REQUEST, "properties", "worker", "anyOf"], [{"type": "string"}], "was null"),
        ([*LIMITS, "run_seconds", "default"], 1, "3600 became 1"),
        ([*LIMITS, "run_seconds", "exclusiveMinimum"], 5, "0 became 5"),
        (["simdeong.toml", "properties", "roles", "additionalProperties"], False, "is nothing"),
        (["simdeong backup", "properties", "--force"], GONE, "--force is gone"),
        (["write_agents.declare", "properties", "topic", "position"], 1, "0 became 1"),
        (["/code", "required"], ["task", "worker"], "worker is now required"),
        (["migration 0001_runs.py", "const"], "edited", "0001_runs.py lost"),
        ([RUN, "properties", "colour"], {"type": "string"}, None),
        ([*REQUEST, "properties", "prompt", "maxLength"], GONE, None),
        ([*REQUEST, "properties", "colour"], {"type": "string"}, None),
    ],
)
def test_the_comparison_finds_each_loss_and_allows_additions(first, path, value, complaint):
    old = {path[0]: first[path[0]]}
    node = new = deepcopy(old)
    for key in path[:-1]:
        node = node[key]
    if value is GONE:
        del node[path[-1]]
    else:
        node[path[-1]] = value

    found = "\n".join(withdrawn(old, new))

    assert complaint in found if complaint else found == ""


@pytest.mark.parametrize(
    ("new", "lost"),
    [
        ({"a": [0, {"b": 1, "c": 1}, 2], "d": 1}, []),
        ({"a": [{"b": 2}, 2]}, [" a 0 b: 1 became 2"]),
        ({"a": [{}, 2]}, [" a 0 b"]),
        ({"a": [2, {"b": 1}]}, [" a 1"]),
        ({}, [" a"]),
    ],
)
def test_stored_data_may_only_gain(new, lost):
    assert list(missing({"a": [{"b": 1}, 2]}, new)) == lost
