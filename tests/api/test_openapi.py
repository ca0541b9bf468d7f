"""The OpenAPI document, and the API held against it."""

import os
import re
import subprocess
import sys
from collections import Counter

import httpx
import jsonschema
import pytest

from tests.support.api import ask, park, refused
from tests.support.runtime import CACHE, toml

SITE = {"config": {"limits": {"requests_per_minute": 10**6, "concurrent_runs": 1}}}
EXAMPLES = os.environ.get("SIMDEONG_FUZZ_EXAMPLES")
PHASES = "examples,coverage,fuzzing" if EXAMPLES else "examples,fuzzing"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
HOOKS = """
import schemathesis
schemathesis.serializer.alias("application/zip", "application/octet-stream")
"""


@pytest.fixture(scope="module")
def document(site):
    return site.member.ok("GET", "/openapi.json")


def operations(document):
    return [(m, path, each) for path, item in document["paths"].items() for m, each in item.items()]


def test_all_but_healthz_refuses_a_caller_without_a_token(site, document):
    routes = [("get", "/openapi.json"), *(each[:2] for each in operations(document))]
    routes.remove(("get", "/healthz"))
    assert len(routes) > 30
    with httpx.Client(base_url=site.url, trust_env=False) as anonymous:
        assert anonymous.get("/healthz").status_code == 200
        for method, path in routes:
            for header in ({}, {"Authorization": "Bearer sd_wrong"}):
                url = re.sub(r"\{\w+\}", "1", path)
                response = anonymous.request(method, url, json=[], headers=header)
                refused(response, 401, "unauthenticated")
                assert response.headers["WWW-Authenticate"] == "Bearer"


def test_operations_have_a_tag_a_name_of_their_own_and_problems_as_errors(document):
    names = Counter(each["operationId"] for _, _, each in operations(document))
    create = document["paths"]["/v1/runs"]["post"]

    assert [name for name, count in names.items() if count > 1] == []
    assert [path for _, path, each in operations(document) if not each.get("tags")] == []
    assert create["operationId"] == "create_run"
    assert create["responses"]["422"] == {"$ref": "#/components/responses/Invalid"}
    assert "ValidationError" not in str(document)


def test_fields_are_described_and_examples_fit_their_schemas(document):
    schemas = document["components"]["schemas"]

    assert {"RunPage", "AddPinBody"} < schemas.keys()
    assert [name for name in schemas if "_" in name] == []
    assert "tree hash" in schemas["Approval"]["properties"]["binding"]["description"]
    assert all("description" in field for field in schemas["Result"]["properties"].values())
    assert {"Run", "RunRequest", "Event"} < {n for n, s in schemas.items() if "examples" in s}
    for schema in schemas.values():
        for example in schema.get("examples", ()):
            jsonschema.validate(example, {**schema, "components": document["components"]})


def fuzz(site, folder, client, known, *selection):
    """With the `known` ids, requests get past the 404 and into the routes."""
    parameters = {f"path.{name}": value for name, value in known.items()}
    parameters |= {"query.wait": 0, "body.project": "payments"}
    (folder / "hooks.py").write_text(HOOKS)
    (folder / "schemathesis.toml").write_text(
        f'hooks = "hooks.py"\nparameters = {toml(parameters)}'
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {client.token}", "--seed", "1", "--no-color"]
    command += ["--checks", f"{CHECKS},response_schema_conformance", "--no-shrink"]
    command += ["--phases", PHASES, "--max-examples", EXAMPLES or "5", *selection]
    command += ["--generation-database", "none", "--suppress-health-check", "all"]
    # Hypothesis keeps its tables of Unicode there, which take seconds to make.
    env = site.env | {"HYPOTHESIS_STORAGE_DIRECTORY": str(CACHE / "hypothesis")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in site.log.read_text()
    assert client.get("/v1/projects").is_success, "its token was revoked on the way"
    return int(re.search(r"(\d+) generated", done.stdout)[1])


@pytest.mark.timeout(1800)
@pytest.mark.both_databases
@pytest.mark.slow
def test_no_input_gives_a_500_or_an_answer_that_the_document_does_not_describe(site, tmp_path):
    admin, run = site.admin, park(site)
    run_request = {"project": "payments", "kind": "chat", "prompt": "x"}
    schedule = admin.ok("POST", "/v1/schedules", {**run_request, "cron": "0 0 1 1 *"})
    case = admin.ok("POST", "/v1/investigations", {"project": "payments", "symptom": "Slow."})
    known = {
        "name": "payments",
        # Left to itself, it lists the tokens and revokes its own.
        "token_id": "member",
        "schedule_id": schedule["id"],
        "investigation_id": case["id"],
        "run_id": run["id"],
        "conversation_id": run["conversation_id"],
        "approval_id": ask(admin)["id"],
        "question_id": admin.items("/v1/questions", run_id=run["id"])[0]["id"],
    }

    # The event stream never ends; test_events.py covers it.
    assert fuzz(site, tmp_path, admin, known, "--exclude-path", "/v1/events") > 100


@pytest.mark.both_databases
@pytest.mark.slow
def test_nor_does_any_input_to_the_routes_that_are_for_the_bot_alone(site, tmp_path):
    ask(site.lead)
    known = {"delivery_id": site.bot.ok("POST", "/v1/deliveries/take", wait=10)["items"][0]["id"]}

    assert fuzz(site, tmp_path, site.bot, known, "--include-tag", "discord") > 10
