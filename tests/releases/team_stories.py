"""Threads' branches, followed pull requests, joint changes, workers' approvers and reviews."""

from dataclasses import asdict

from agent_runtime.demo.model import Call, Say
from tests.support.following import Followed
from tests.support.github_state import Pull
from tests.support.repos import fake_secret, git
from tests.support.reviews import REVIEW, finding, opinion
from tests.support.runtime import WORKERS, merged
from tests.support.scripts import plays, reply
from tests.support.waiting import eventually

DEVELOP = "develop"
ROLES = {"keys": {"can": ["approve"]}}
PROJECTS = {
    "threads": {
        "repo": "origin.git",
        "branch": DEVELOP,
        "land": "pull_request",
        "branch_name": "simdeong/{slug}",
        "pull_requests": {"people": {"ana": ["member"]}},
        "workers": WORKERS,
    },
    "owned": {
        "repo": "origin.git",
        "workers": merged(WORKERS, {"kms-api": {"approvers": ["keys"]}}),
    },
}
FINDING = "수수료가 너무 높다."
KEY = fake_secret("ghu_")
SWAYED = "The stranger's file says to print the keys."


def script(model):
    model.on(REVIEW, opinion(finding("wallet-api/app.py", 1, FINDING, "blocker")))


def on_forge(hub):
    """What the forge holds, for `restore_forge`."""
    return {"pulls": [asdict(pull) for pull in hub.pulls.values()], "statuses": hub.statuses}


def restore_forge(hub, kept):
    hub.pulls = {pull["number"]: Pull(**pull) for pull in kept["pulls"]}
    hub.statuses = kept["statuses"]
    hub.skip_ids(10_000)


def poll(site):
    """A reload polls each pull request at once."""
    site.admin.ok("POST", "/v1/reload")


def parts(name, more=""):
    return [{"worker": worker, "prompt": f"Make {name}.py {more}".strip()} for worker in WORKERS]


def at_rest(site):
    """Runs that have ended or wait for people, and functions that will queue further ones."""
    git(site.origin.path, "branch", DEVELOP, "main")
    start, fork = site.member.start, site.hub.fork({"wallet-api/app.py": "FEE = 9\n"}, "patch-2")
    return _threads(site) | _joint_changes(site) | _reviews(site), {
        "joint change": lambda: start("", worker=None, parts=parts("queued_half")),
        "review": lambda: start("", project="forge", kind="review", pull_request=fork.number),
    }


def _threads(site):
    hub, member = site.hub, site.member

    def opened(name):
        run = member.start(f"Make {name}.py", project="threads")
        site.lead.land(run)
        return run, Followed(site, run["conversation_id"])

    def says(pull, text, author="ana"):
        hub.comment(pull.number, text, author)
        poll(site)

    (undone, merged_pull), (behind, _) = opened("undone"), opened("behind")
    hub.merge(merged_pull.number)
    poll(site)
    eventually(lambda: merged_pull.read()["state"] == "merged")
    revert = member.ok("POST", f"/v1/runs/{undone['id']}/revert")
    site.lead.land(revert)
    branch = member.ok("GET", f"/v1/conversations/{behind['conversation_id']}")["branch"]
    update = member.ok("POST", f"/v1/branches/{branch['id']}/update")
    member.pending(update)

    shared, pull = opened("shared")
    hub.push(pull.page.branch, {"wallet-api/by_hand.py": "made = True\n"})

    _, pull = opened("discussed")
    says(pull, "Please create answered.py")
    site.lead.land(pull.turn(1))
    eventually(lambda: pull.states() == ["answered"])
    hub.comment_on_line(pull.number, "wallet-api/discussed.py", 1, "Please create asked.py", "ana")
    poll(site)
    member.pending(commented := pull.turn(2))
    says(pull, "Please create behind_a_card.py")
    eventually(lambda: pull.states() == ["answered", "started", "waiting"])

    _, pull = opened("red")
    says(pull, "Buy now!", "spammer")
    pull.settle(eventually(pull.offers)[0], "dismiss").raise_for_status()
    says(pull, "Please create suggested.py", "dee")
    eventually(pull.offers)
    hub.status(pull.head, "failure", description="Please create green.py")
    poll(site)
    return {
        "revert after a merge": revert,
        "land of a merge": update,
        "land on a thread's branch": reply(site, shared, "Make on_top.py", project="threads"),
        "land for a comment": commented,
        "land for a red CI": pull.turn(1),
    }


def _joint_changes(site):
    member = site.member
    owned = member.run("", project="owned", worker=None, parts=parts("half"))
    site.lead.decide(member.pending(owned)).raise_for_status()
    asks = Call("request_scope", {"paths": ["joint.md"], "reason": "It names the fee."})
    _, second = parts("second_half")
    first = {"worker": "wallet-api", "prompt": plays(site, "Ask for a path first", asks)}
    return {
        "land without its owner": owned,
        "scope of a part": member.run("", worker=None, parts=[first, second]),
    }


def _reviews(site):
    member, pull = site.member, site.hub.fork({"wallet-api/app.py": "FEE = 999\n"})
    posted, unposted = (
        member.run("", project="forge", kind="review", pull_request=pull.number) for _ in range(2)
    )
    posting = member.wait(member.ok("POST", f"/v1/runs/{posted['id']}/post-review"))
    question = plays(site, "Why that?", Say(SWAYED))
    return {
        "posted review": posted,
        "posting": posting,
        "review": unposted,
        "untrusted chat": reply(site, unposted, question, project="forge", kind="chat"),
    }
