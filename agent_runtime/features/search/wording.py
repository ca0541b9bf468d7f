"""The index holds English. This words the runtime's part of a snippet in Korean too."""

from sqlalchemy import Connection

import approval_store
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.features.search.query import Hit
from agent_runtime.runs import store as runs
from approval_store import Vote


def of_vote(vote: Vote) -> Sentence:
    code, name = vote.decision, vote.voter.name
    if vote.reason:
        return say(f"vote.because.{code}", name=name, reason=vote.reason)
    return say(f"vote.plain.{code}", name=name)


def with_sentence(conn: Connection, hit: Hit) -> Hit:
    """A sentence that the snippet cuts short stays in English."""
    korean, first = hit.snippet, None
    for sentence in filter(None, _sentences(conn, hit)):
        if (english := " ".join(sentence.en.split())) in korean:
            korean, first = (
                korean.replace(english, " ".join(sentence.ko.split())),
                first or sentence,
            )
    worded = first and first.model_copy(update={"en": hit.snippet, "ko": korean})
    return hit.model_copy(update={"sentence": worded})


def _sentences(conn: Connection, hit: Hit) -> list[Sentence | None]:
    if hit.kind == "decision" and (approval := approval_store.get(conn, hit.id)):
        return [*map(of_vote, approval.votes)]
    if hit.kind == "run":
        for run in runs.with_ids(conn, [hit.id]):
            return [(run.result or run.report).sentence, run.report.sentence, run.prompt_sentence]
    return []
