"""What the GitHub stand-in holds, and what people and CI do to it. Commits are in a real origin."""

import itertools
import re
import subprocess
import tempfile
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tests.support.repos import git, write

SITE = "https://github.example"


@dataclass
class Pull:
    number: int
    branch: str
    target: str
    title: str
    body: str
    author: str | None
    """None is an account that was deleted."""
    draft: bool = False
    fork: str | None = None
    """The owner of the fork that it comes from, or "deleted"."""
    state: str = "open"
    commit: str = ""
    reviews: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    """These three hold GitHub's JSON."""

    @property
    def url(self):
        return f"{SITE}/acme/payments/pull/{self.number}"

    @property
    def ref(self):
        return f"refs/pull/{self.number}/head"


class State:
    def __init__(self):
        self.origin = None
        self.pulls = {}
        """By number."""
        self.statuses, self.checks, self.logs = {}, {}, {}
        self.lock = threading.RLock()
        self._ids, self._time = itertools.count(1001), datetime.now(UTC).replace(microsecond=0)

    def skip_ids(self, count):
        """So that new comments and checks get no id that restored ones have."""
        self._ids = itertools.count(next(self._ids) + count)

    def pull_from(self, branch):
        """The latest pull request from a branch, or None."""
        return next((p for p in reversed(self.pulls.values()) if p.branch == branch), None)

    def push(self, branch, files, message="Change files", start="main"):
        """A colleague's commit on a branch, which starts at `start` if it is new."""
        return self._commit(f"refs/heads/{branch}", files, message, start)

    def open(self, branch, title="A change", body="", author="mina", target="main", draft=False):
        """A pull request from a branch that the origin has."""
        with self.lock:
            pull = Pull(len(self.pulls) + 1, branch, target, title, body, author, draft)
            self.pulls[pull.number] = pull
            return self.reopen(pull.number)

    def fork(self, files, branch="patch-1", author="stranger", title="A change", body=""):
        """A pull request from a fork. The origin has its commit only at `refs/pull/N/head`."""
        with self.lock:
            pull = Pull(len(self.pulls) + 1, branch, "main", title, body, author, fork=author)
            pull.commit = self._commit(pull.ref, files, title, "main")
            self.pulls[pull.number] = pull
            return pull

    def comment(self, number, body, author="mina"):
        """On the pull request as a whole."""
        with self.lock:
            pull = self.pulls[number]
            pull.comments.append(self._said(pull, "issuecomment-", body, author, "created_at"))
            return pull.comments[-1]

    def review(self, number, body="", lines=(), state="COMMENTED", author="mina"):
        """`lines` are (path, line, body). Other states: APPROVED, CHANGES_REQUESTED, PENDING."""
        with self.lock:
            pull = self.current(number)
            review = self._said(pull, "pullrequestreview-", body, author, "submitted_at")
            review |= {"state": state, "commit_id": pull.commit}
            if state == "PENDING":
                del review["submitted_at"]
            for path, line, text in lines:
                said = self._said(pull, "discussion_r", text, author, "created_at")
                said |= {"path": path, "line": line, "original_line": line}
                said |= {"diff_hunk": self.hunk(pull, path, line) or ""}
                pull.lines.append(said | {"pull_request_review_id": review["id"]})
            pull.reviews.append(review)
            return review

    def comment_on_line(self, number, path, line, body, author="mina", reply_to=None):
        """`reply_to` is the id of the first comment in a thread."""
        with self.lock:
            self.review(number, lines=[(path, line, body)], author=author)
            said = self.pulls[number].lines[-1]
            said |= {"in_reply_to_id": reply_to} if reply_to else {}
            return said

    def status(self, commit, state, name="ci", description="", url=None):
        """`state` is pending, success, failure or error. A status has no log."""
        with self.lock:
            status = {"id": next(self._ids), "context": name, "state": state}
            status |= {"description": description, "target_url": url}
            self.statuses.setdefault(commit, {})[name] = status

    def check(self, commit, conclusion, name="test", log=None, app="github-actions", **output):
        """A check run: success, failure and so on, or None while it runs. Again is a rerun."""
        with self.lock:
            number = next(self._ids)
            run = {"id": number, "name": name, "head_sha": commit, "conclusion": conclusion}
            run |= {"status": "completed" if conclusion else "in_progress", "output": output}
            run |= {"app": {"slug": app}, "html_url": f"{SITE}/acme/payments/runs/{number}"}
            self.checks.setdefault(commit, {})[name] = run
            if log is not None:
                self.logs[number] = log

    def merge(self, number, squash=False, delete_branch=False):
        """Returns the target's new commit."""
        with self.lock:
            pull, path = self.current(number), self.origin.path
            tree = git(path, "merge-tree", "--write-tree", pull.target, pull.commit)
            parents = ["-p", pull.target, *([] if squash else ["-p", pull.commit])]
            commit = git(path, "commit-tree", tree, *parents, "-m", f"{pull.title} (#{number})")
            git(path, "update-ref", f"refs/heads/{pull.target}", commit)
            self._end(pull, "merged")
            if delete_branch:
                git(path, "update-ref", "-d", f"refs/heads/{pull.branch}")
            return commit

    def close(self, number):
        with self.lock:
            self._end(self.current(number), "closed")

    def reopen(self, number):
        with self.lock:
            pull = self.pulls[number]
            pull.state = "open"
            if not pull.fork:
                git(self.origin.path, "symbolic-ref", pull.ref, f"refs/heads/{pull.branch}")
            return self.current(number)

    def current(self, number):
        """The pull request, with its branch's commit. Deleting the branch closes it."""
        with self.lock:
            pull = self.pulls[number]
            if pull.state == "open":
                if tip := self.tip(pull.ref):
                    pull.commit = tip
                else:
                    self._end(pull, "closed")
            return pull

    def tip(self, ref):
        return self._attempt("rev-parse", "--verify", "--quiet", ref).stdout.decode().strip()

    def conflicts(self, pull):
        return self._attempt("merge-tree", "--write-tree", pull.target, pull.commit).returncode == 1

    def hunk(self, pull, path, line):
        """The hunk of the pull request's diff that shows a line of the new file, or None."""
        diff = git(self.origin.path, "diff", f"{pull.target}...{pull.commit}", "--", path)
        for hunk in re.split(r"(?m)^(?=@@ )", diff)[1:]:
            start, count = re.match(r"@@ \S+ \+(\d+)(?:,(\d+))?", hunk).groups("1")
            if int(start) <= line < int(start) + int(count):
                return hunk.rstrip("\n")
        return None

    def _end(self, pull, state):
        pull.state = state
        git(self.origin.path, "update-ref", "--no-deref", pull.ref, pull.commit)

    def _said(self, pull, anchor, body, author, time_field):
        number = next(self._ids)
        # GitHub's times are whole seconds. Here no two are the same, so that the order is known.
        now = datetime.now(UTC).replace(microsecond=0)
        self._time = max(self._time + timedelta(seconds=1), now)
        return {
            "id": number,
            "body": body,
            "user": author and {"login": author},
            "html_url": f"{pull.url}#{anchor}{number}",
            time_field: f"{self._time:%Y-%m-%dT%H:%M:%SZ}",
        }

    def _commit(self, ref, files, message, start):
        with tempfile.TemporaryDirectory() as clone:
            git(clone, "clone", "-q", "--shared", "--no-checkout", self.origin.path, ".")
            git(clone, "checkout", "-q", "--detach", self.tip(ref) or self.tip(start))
            write(clone, files)
            git(clone, "add", "--all", "--force")
            git(clone, "commit", "-q", "--allow-empty", "-m", message)
            git(clone, "push", "-q", "origin", f"HEAD:{ref}")
            return git(clone, "rev-parse", "HEAD")

    def _attempt(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.origin.path, capture_output=True)
