"""A release bot: an agent drafts the notes, then people are asked whether to ship.

    SIMDEONG_TOKEN=sd_... python examples/release_bot.py payments 1.4.2 && ./deploy.sh

It prints the notes, and exits with 0 only after a yes. Run it again after a crash and it finds the
same run and the same approval, because each request has an Idempotency-Key.
"""

import os
import sys
import time

import httpx


def call(api: httpx.Client, method: str, path: str, **options) -> httpx.Response:
    while True:
        response = api.request(method, path, **options)
        if response.is_success:
            return response
        if "Retry-After" not in response.headers:
            sys.exit(response.json()["detail"])
        time.sleep(int(response.headers["Retry-After"]))


def create(api: httpx.Client, path: str, key: str, **body) -> dict:
    return call(api, "POST", path, json=body, headers={"Idempotency-Key": key}).json()


def draft_notes(api: httpx.Client, project: str, version: str) -> str:
    run = create(
        api,
        "/v1/runs",
        f"notes-{project}-{version}",
        project=project,
        kind="write",
        topic=f"release-{version}",
        paths=["notes.md"],
        prompt=f"Write the release notes for {version}.",
    )
    path = f"/v1/runs/{run['id']}"
    while run["state"] != "finished":
        if run["state"].startswith("awaiting"):
            time.sleep(5)  # `wait` does not hold while a run waits for people.
        run = call(api, "GET", path, params={"wait": 60}).json()
    if run["result"]["outcome"] != "succeeded":
        sys.exit(f"No notes: {run['result']['summary']}")
    return call(api, "GET", f"{path}/artifacts/notes.md").text


def ask_to_ship(api: httpx.Client, project: str, version: str, notes: str) -> str:
    approval = create(
        api,
        "/v1/approvals",
        f"ship-{project}-{version}",
        project=project,
        title=f"Ship {version}?",
        details=notes[:20_000],
    )
    while approval["state"] == "pending":
        approval = call(api, "GET", f"/v1/approvals/{approval['id']}", params={"wait": 60}).json()
    return approval["state"]


def main(project: str, version: str) -> None:
    with httpx.Client(
        base_url=os.environ.get("SIMDEONG_URL", "http://127.0.0.1:8770"),
        headers={"Authorization": f"Bearer {os.environ['SIMDEONG_TOKEN']}"},
        timeout=90,
    ) as api:
        print(notes := draft_notes(api, project, version))
        if (state := ask_to_ship(api, project, version, notes)) != "approved":
            sys.exit(f"Not shipping {version}: {state}.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
