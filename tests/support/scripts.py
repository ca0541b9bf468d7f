"""Short scripts for an installation's model. Each gives back the prompt that plays it."""

from agent_runtime.demo.model import Call, Hang, Run, Say, Write
from tests.support.waiting import eventually


def plays(site, marker, *steps):
    site.model.on(marker, *steps)
    return marker


def edits(site, marker, path="app.py", content="FEE = 2\n"):
    return plays(site, marker, Write(path, content), Say(f"Wrote {path}."))


def runs(site, marker, command):
    """The agent runs the command, and answers with what it printed."""
    return plays(site, marker, Run(command), lambda asked: Say(asked.tool_outputs[-1]))


def hanging(site, marker, *first, **fields):
    """A run whose model has played `first`, and will never answer again."""
    run = site.member.start(plays(site, marker, *first, Hang()), **fields)
    eventually(lambda: len(site.model.asked(marker)) > len(first))
    return run


def reply(site, earlier, prompt, **fields):
    """A later run in the same conversation, once it has come to rest."""
    usual = {"conversation_id": earlier["conversation_id"], "kind": None, "worker": None}
    return site.member.run(prompt, **usual | fields)


def sessions(site, run):
    return site.member.ok("GET", f"/v1/conversations/{run['conversation_id']}")["sessions"]


def describes(title, description=""):
    return Call("describe_change", {"title": title, "description": description})


def restart(site, **project):
    """Starts the runtime again, with these changes to its project."""
    site.stop()
    site.configure({"projects": {"payments": project}})
    site.start()


def state_of(site, run):
    return site.admin.ok("GET", f"/v1/runs/{run['id']}")["state"]


def question_of(site, run):
    """The one question that the run waits for."""
    (question,) = site.member.items("/v1/questions", run_id=run["id"], state="pending")
    return question
