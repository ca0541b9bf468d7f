"""Which of the files that an agent showed belong to a card, and what the card says of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.cards.parts import lines, listed
from bot.models import RefusedFile, Run, ShownFile
from bot.strings import Strings
from bot.text.markup import code, plain


@dataclass(frozen=True)
class Shown:
    files: Sequence[ShownFile] = ()
    refused: Sequence[RefusedFile] = ()

    @classmethod
    def of(cls, run: Run | None, approval_id: str | None = None) -> "Shown":
        """Those of an approval's card, or without one those of the result."""
        if run is None:
            return cls()
        return cls(
            [file for file in run.shown_files if file.approval_id == approval_id],
            [file for file in run.refused_files if file.approval_id == approval_id],
        )

    def refusals(self, t: Strings, rows: int) -> str:
        def line(file: RefusedFile) -> str:
            reason = plain(t.said(file.sentence), 160)
            return t("shown.refused", file=code(file.name, 60), reason=reason)

        return listed(t, self.refused, line, rows)

    def on_card(self, t: Strings, links: Mapping[str, str], rows: int) -> str:
        """Names the files, so that none passes for a screenshot that the evaluator took."""

        def name(file: ShownFile) -> str:
            return code(PurePosixPath(file.path).name, 30)

        def link(file: ShownFile) -> str:
            return t("result.link", path=name(file), url=links[file.path])

        if not rows:
            counts = {"files": len(self.files), "refused": len(self.refused)}
            return t("shown.counts", **counts) if any(counts.values()) else ""
        attached = [name(file) for file in self.files if file.path not in links]
        return lines(
            t("shown.attached", names=", ".join(attached)) if attached else None,
            listed(t, [file for file in self.files if file.path in links], link, min(rows, 3)),
            self.refusals(t, min(rows, 3)),
        )
