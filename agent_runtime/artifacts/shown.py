"""The files that an agent shows with its answer: which are accepted, and which card has them."""

import stat
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from agent_runtime.artifacts import published, reasons
from agent_runtime.core.config.writers import Artifacts
from agent_runtime.core.errors import Unavailable
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.core.storage import Storage
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import RefusedFile, Report, ShownFile
from write_agents import Fault, File, collect_folder

_FOLDER = "shown/"
"""Keeps their paths apart from those of a run's artifacts and evidence."""
_MOST_REFUSALS = 100


@dataclass(frozen=True)
class Batch:
    """What one step left in its outbox."""

    files: list[ShownFile]
    refused: list[RefusedFile]


def take(storage: Storage, secrets: Secrets, rules: Artifacts, folder: Path) -> Batch:
    """Stores the acceptable files as blobs. It waits for the scanner, so call it in a thread."""
    folder.chmod(stat.S_IRWXU)
    found = collect_folder(folder, rules.shown_extensions, rules.shown_files, rules.max_bytes)
    why_not = {each.path: reasons.of_finding(each) for each in found.problems}
    for each in found.violations:
        why_not[each.path] = say("artifact.bad_name", fault=reasons.of_finding(each))
    files = []
    for file in found.files:
        if why := _leak_in(secrets, file):
            why_not[file.path] = why
        else:
            sha256 = storage.put(file.content)
            files.append(ShownFile(path=_FOLDER + file.path, size=file.size, sha256=sha256))
    return Batch(files, [_refused(path, why) for path, why in why_not.items()])


def added(report: Report, batch: Batch, most: int) -> Batch:
    """The run's files with a step's. A name that is used again stands for the newer file."""
    files = {each.path: each for each in report.shown_files}
    refused = {each.name: each for each in report.refused_files}
    for file in batch.files:
        refused.pop(name := file.path.removeprefix(_FOLDER), None)
        if (known := files.get(file.path)) and known.sha256 == file.sha256:
            continue
        if sum(f.approval_id is None and f.path != file.path for f in files.values()) < most:
            files[file.path] = file
        else:
            refused[name] = _refused(name, reasons.of_fault(Fault("too_many", most=most)))
    refused |= {each.name: each for each in batch.refused}
    return Batch(list(files.values()), list(refused.values())[-_MOST_REFUSALS:])


def give_to_card(conn: Connection, run_id: str, approval_id: str) -> None:
    """Gives an approval's card the files that no card has yet. The result then leaves them out."""
    run = runs.get(conn, run_id)
    if (report := on_card(run.report, approval_id)) != run.report:
        runs.update(conn, run, report=report)


def on_card(report: Report, approval_id: str) -> Report:
    card = {"approval_id": approval_id}
    files = tuple(f if f.approval_id else f.model_copy(update=card) for f in report.shown_files)
    refused = tuple(f if f.approval_id else f.model_copy(update=card) for f in report.refused_files)
    return report.model_copy(update={"shown_files": files, "refused_files": refused})


def lost() -> RefusedFile:
    """Stands for all the files of an outbox that could not be collected."""
    return _refused("*", say("artifact.not_stored"))


def _leak_in(secrets: Secrets, file: File) -> Sentence | None:
    try:
        if secrets.find(file.path) or secrets.mask(file.path) != file.path:
            return say("artifact.secret_name")
        return published.leak_in(secrets, file)
    except Unavailable:
        return say("artifact.not_scanned")


def _refused(name: str, why: Sentence) -> RefusedFile:
    return RefusedFile(name=name, reason=str(why), sentence=why)
