"""How the files of a run's steps add up."""

from agent_runtime.artifacts import shown
from agent_runtime.core.config.writers import Artifacts
from agent_runtime.core.errors import Unavailable
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.storage import Storage
from agent_runtime.runs.results import Report, ShownFile


def after(report, **versions):
    files = [ShownFile(path=f"shown/{name}", size=1, sha256=v) for name, v in versions.items()]
    whole = shown.added(report, shown.Batch(files, []), 2)
    return Report(shown_files=whole.files, refused_files=whole.refused)


def test_a_card_gets_only_what_no_earlier_card_had():
    planned = shown.on_card(after(Report(), same="1", redrawn="1"), "plan")
    done = shown.on_card(after(planned, same="1", redrawn="2", new="1", extra="1"), "land")

    assert [(file.path, file.sha256, file.approval_id) for file in done.shown_files] == [
        ("shown/same", "1", "plan"),
        ("shown/redrawn", "2", "land"),
        ("shown/new", "1", "land"),
    ]
    assert [(file.name, file.reason, file.approval_id) for file in done.refused_files] == [
        ("extra", "it is over the limit of 2 files", "land")
    ]


def test_a_file_that_cannot_be_scanned_is_not_stored(tmp_path):
    class Broken(Secrets):
        def find(self, text):
            raise Unavailable("The scanner stopped.")

    (storage := Storage(tmp_path)).create()
    ((folder := storage.folder("cnv", "outbox")) / "a.log").write_text("ok")
    batch = shown.take(storage, Broken(), Artifacts(), folder)

    assert [each.sentence.code for each in batch.refused] == ["artifact.not_scanned"]
    assert batch.files == list(storage.blobs.iterdir()) == []
