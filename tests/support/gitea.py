"""A real Gitea: offline, on loopback, under a sub-path, with HTTPS from a throwaway CA."""

import itertools
import os
import shutil
import ssl
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.support.repos import MONOREPO, git, write
from tests.support.runtime import free_port
from tests.support.waiting import eventually, within

VARIABLE = "SIMDEONG_TEST_GITEA"
PROGRAM = os.environ.get(VARIABLE)
needs_gitea = pytest.mark.skipif(
    not PROGRAM, reason=f"needs Gitea: use `.ci/gitea make test`, or set {VARIABLE} to its program"
)

PAGE = 3
"""The most items that it puts on a page, so that every list is paged."""
BOT, COLLEAGUE = "simdeong", "lee"
_PASSWORD = "dummy-password-1"
_SETTINGS = """
RUN_MODE = prod
[server]
PROTOCOL = https
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
USE_SUB_URL_PATH = true
CERT_FILE = {folder}/server.pem
KEY_FILE = {folder}/server-key.pem
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
DISABLE_WEBHOOKS = true
[api]
MAX_RESPONSE_ITEMS = {page}
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Server:
    def __init__(self, folder, port):
        self.folder, self.ca = folder, folder / "ca.pem"
        self.url = f"https://127.0.0.1:{port}/forge"
        self.trusting = {"SSL_CERT_FILE": str(self.ca)}
        self.http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            verify=ssl.create_default_context(cafile=self.ca),
            trust_env=False,
            timeout=60,
        )
        self.tokens, self._numbers = {}, itertools.count(1)

    def ask(self, method, path, body=None):
        headers = {"Authorization": f"token {self.tokens[COLLEAGUE]}"}
        return self.http.request(method, path, json=body, headers=headers)

    def call(self, method, path, body=None):
        response = self.ask(method, path, body)
        assert response.is_success, self.explained(response)
        return response.json() if response.content else None

    def explained(self, response):
        """A refusal with the end of the log, since a 500 tells its cause only to an admin."""
        log = (self.folder / "log.txt").read_text(errors="replace")
        return f"{response.status_code} {response.text}\n{log[-2000:]}"

    def token(self, user, *scopes):
        asked = {"name": f"test-{next(self._numbers)}", "scopes": scopes}
        made = self.http.post(f"/users/{user}/tokens", json=asked, auth=(user, _PASSWORD))
        return made.raise_for_status().json()["sha1"]

    def repository(self, folder, files=MONOREPO):
        """A new private one, which Simdeong's account may write. `folder` gets a clone."""
        return Repository(self, f"payments-{next(self._numbers)}", Path(folder), files)

    def _answers(self):
        with suppress(httpx.TransportError):
            return self.http.get("/version").is_success
        return False


class Repository:
    """What a colleague and CI do on the forge, by the names that the GitHub stand-in has."""

    def __init__(self, server, name, clone, files):
        self.server, self.name, self.clone = server, f"acme/{name}", clone
        self.address = f"{server.url}/{self.name}.git"
        self.login = BOT
        self.project = {"repo": self.address, "gitea": {}}
        self.env = {"GITEA_TOKEN": server.tokens[BOT], **server.trusting}
        server.call("POST", "/orgs/acme/repos", {"name": name, "private": True})
        self.call("PUT", f"/collaborators/{BOT}", {"permission": "write"})
        clone.mkdir(parents=True, exist_ok=True)
        git(clone, "init", "-q", "--template=", "-b", "main")
        git(clone, "config", "http.sslCAInfo", server.ca)
        git(clone, "config", "http.extraHeader", f"Authorization: token {server.tokens[COLLEAGUE]}")
        git(clone, "remote", "add", "origin", self.address)
        if files:
            self._commit("main", files, "Start")
            eventually(lambda: not self.call("GET")["empty"])  # It notices a push a moment later.

    def call(self, method, path="", body=None):
        return self.server.call(method, f"/repos/{self.name}{path}", body)

    def push(self, branch, files, message="Change files"):
        """Adds a commit to the branch, which starts from main if it is new."""
        git(self.clone, "fetch", "-q", "--prune")
        known = git(self.clone, "branch", "--remotes", "--list", f"origin/{branch}")
        git(self.clone, "checkout", "-q", "--detach", f"origin/{branch if known else 'main'}")
        return self._commit(branch, files, message)

    def _commit(self, branch, files, message, remote="origin"):
        write(self.clone, files)
        git(self.clone, "add", "--all", "--force")
        git(self.clone, "commit", "-q", "-m", message)
        git(self.clone, "push", "-q", remote, f"HEAD:refs/heads/{branch}")
        return git(self.clone, "rev-parse", "HEAD")

    def protect(self, pattern, **rules):
        self.call("POST", "/branch_protections", {"rule_name": pattern, **rules})

    def open(self, branch, title="A change", body=""):
        pull = {"head": branch, "base": "main", "title": title, "body": body}
        return SimpleNamespace(**self.call("POST", "/pulls", pull))

    def fork(self, files, branch="patch-1"):
        """A pull request from a fork."""
        fork = self.call("POST", "/forks", {})["full_name"]
        git(self.clone, "checkout", "-q", "--detach", "origin/main")
        self._commit(branch, files, "A change", remote=f"{self.server.url}/{fork}.git")
        return self.open(f"{COLLEAGUE}:{branch}")

    def pull(self, number):
        return self.call("GET", f"/pulls/{number}")

    def edit(self, number, **fields):
        self.call("PATCH", f"/pulls/{number}", fields)

    def close(self, number):
        self.edit(number, state="closed")

    def merge(self, number, delete_branch=False):
        how = {"Do": "merge", "delete_branch_after_merge": delete_branch}
        answers = []

        def merged():
            # It refuses while it works out whether it can merge, and now and then fails without a
            # reason. So the pull request says whether it is merged, not the answer.
            answers.append(self.server.ask("POST", f"/repos/{self.name}/pulls/{number}/merge", how))
            return self.pull(number)["merged"]

        assert within(60, merged), self.server.explained(answers[-1])

    def comment(self, number, body):
        self.call("POST", f"/issues/{number}/comments", {"body": body})

    def review(self, number, body="", lines=(), state="COMMENT"):
        """`lines` are (path, line, body). Other states: APPROVED, CHANGES_REQUESTED, PENDING."""
        comments = [{"path": p, "new_position": line, "body": text} for p, line, text in lines]
        event = state.replace("CHANGES_REQUESTED", "REQUEST_CHANGES")
        review = {"body": body, "event": event, "comments": comments}
        self.call("POST", f"/pulls/{number}/reviews", review)

    def said_on_lines(self, number, by):
        path = f"/pulls/{number}/reviews"
        theirs = (each for each in self.call("GET", path) if each["user"]["login"] == by)
        return [
            said for each in theirs for said in self.call("GET", f"{path}/{each['id']}/comments")
        ]

    def status(self, commit, state, name="ci", description="", url=""):
        status = {"context": name, "state": state, "description": description, "target_url": url}
        self.call("POST", f"/statuses/{commit}", status)

    def run_job(self, log, result="RESULT_FAILURE"):
        """Acts as a runner of Actions with the label `test`, and ends the next job that waits."""
        token = self.call("POST", "/actions/runners/registration-token")["token"]
        headers, service = {}, f"{self.server.url}/api/actions/runner.v1.RunnerService"

        def ask(method, **body):
            answer = self.server.http.post(f"{service}/{method}", json=body, headers=headers)
            return answer.raise_for_status().json()

        runner = ask("Register", name="test", token=token, labels=["test"])["runner"]
        headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = eventually(lambda: ask("FetchTask").get("task"))["id"]
        rows = [{"time": "2026-01-02T03:04:05Z", "content": line} for line in log.splitlines()]
        ask("UpdateLog", taskId=task, index=0, rows=rows, noMore=True)
        ask("UpdateTask", state={"id": task, "result": result})


def certificate(folder, name, *options):
    command = ["openssl", "req", "-x509", "-nodes", "-days", "7", "-subj", f"/CN=Test {name}"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    files = ["-keyout", f"{name}-key.pem", "-out", f"{name}.pem"]
    subprocess.run([*command, *key, *files, *options], cwd=folder, check=True, capture_output=True)


@contextmanager
def gitea():
    # Not under pytest's folder, which only its owner can enter.
    folder, port = Path(tempfile.mkdtemp(prefix="gitea-")), free_port()
    folder.chmod(0o755)  # Sandboxes are given the file that SSL_CERT_FILE names.
    certificate(folder, "ca", "-addext", "keyUsage=keyCertSign")
    signed = ["-CA", "ca.pem", "-CAkey", "ca-key.pem", "-addext", "basicConstraints=CA:FALSE"]
    certificate(folder, "server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    server = Server(folder, port)
    settings = _SETTINGS.format(folder=folder, port=port, url=server.url, page=PAGE)
    write(folder, {"app.ini": settings})
    program = [PROGRAM, "--work-path", folder, "--config", folder / "app.ini"]
    if os.geteuid() == 0:  # Gitea refuses to run as root.
        subprocess.run(["chown", "-R", "nobody:nogroup", folder], check=True)
        program = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *program]
    with (folder / "log.txt").open("w") as log, server.http:
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": "nobody"}
        place = {"cwd": folder, "env": env, "stdout": log, "stderr": log}
        process = subprocess.Popen([*program, "web"], **place)

        def started():
            assert process.poll() is None, (folder / "log.txt").read_text()
            return server._answers()

        try:
            eventually(started)
            for user in (COLLEAGUE, BOT):
                account = [f"--username={user}", f"--email={user}@example.com"]
                password = [f"--password={_PASSWORD}", "--must-change-password=false"]
                create = [*program, "admin", "user", "create", *account, *password]
                subprocess.run(create, check=True, **place)
            server.tokens[COLLEAGUE] = server.token(COLLEAGUE, "all")
            server.tokens[BOT] = server.token(BOT, "write:repository", "write:issue")
            server.call("POST", "/orgs", {"username": "acme"})
            yield server
        finally:
            process.kill()
            process.wait()
            shutil.rmtree(folder, ignore_errors=True)
