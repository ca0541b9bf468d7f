"""Export and import as a zip. An import replays the audit trail under the usual rules."""

import hashlib
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from agent_runtime.core import yaml_files
from agent_runtime.core.config.gate import GateConfig
from agent_runtime.core.decoding import image_type
from agent_runtime.core.errors import Invalid, SimdeongError, TooLarge
from agent_runtime.core.faults import describe
from agent_runtime.core.redaction import Redactor
from agent_runtime.core.sentences import Language, Sentence, say
from agent_runtime.core.storage import Storage
from agent_runtime.features.investigations import report, rules
from agent_runtime.features.investigations.case import Case
from agent_runtime.features.investigations.documents import (
    KINDS,
    Document,
    Entry,
    EvidenceBundle,
    Exact,
    FollowUpRequest,
    Piece,
    SessionState,
    hash_of,
    numbered,
)
from agent_runtime.features.investigations.unzipping import EXPORTED, STATE, damaged, foreign, unzip

M = TypeVar("M", bound=BaseModel)
P = TypeVar("P", bound=Piece)

MAX_BYTES = 80 * 2**20
_DRAFT, _REPORT = "draft.yaml", "report.md"
# An export's state is known by either, so that damage to one does not make it foreign.
_OWN_ID, _OWN_FIELDS = re.compile("inv_[0-9a-f]{20}"), {"symptom", "owner", "marks", "audit"}
_FOLDERS = {"evb": "bundles", "h": "hypotheses", "flr": "requests", "vdc": "verdicts"}


class _Draft(Exact):
    items: tuple[Piece, ...]


@dataclass(frozen=True)
class Unpacked:
    id: str
    case: Case
    draft: Sequence[Piece]
    contents: Mapping[str, bytes]
    """The evidence, by its hash."""


def pack(
    storage: Storage,
    redactor: Redactor,
    investigation_id: str,
    case: Case,
    draft: Sequence[Piece],
    language: Language = "en",
) -> bytes:
    def with_text(piece: Piece) -> Piece:
        return piece.model_copy(update={"text": storage.blob(piece.sha256).read_bytes().decode()})

    stored = (
        case.audit,
        [_with_texts(each, with_text) for each in case.documents],
        _with_texts(_Draft(items=tuple(draft)), with_text),
    )
    # A mask changes the hashes, so only a sure secret gets one.
    audit, documents, drafted = masked = redactor.apply(stored, sparingly=True)
    sealed = case
    if masked is not stored:
        documents = [_with_texts(each, _measured) for each in documents]
        drafted, sealed = _with_texts(drafted, _measured), _resealed(audit, documents)

    records: dict[str, BaseModel] = {STATE: sealed.session(investigation_id)}
    records |= {_path(each.id): each for each in documents}
    if draft:
        records[_DRAFT] = drafted
    images = {_image_path(each): each.sha256 for each in (*case.items, *draft) if not each.is_text}

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, record in records.items():
            data = record.model_dump(mode="json", exclude_none=True)
            named_first = {key: data[key] for key in ("id", "name") if key in data} | data
            archive.writestr(path, yaml_files.dump(named_first))
        for path, sha256 in images.items():
            archive.writestr(path, storage.blob(sha256).read_bytes(), zipfile.ZIP_STORED)
        archive.writestr(_REPORT, report.render(case.redacted(redactor), language))
    return packed.getvalue()


def _with_texts(record: M, change: Callable[[Piece], Piece]) -> M:
    """The record, with that change to each text among its evidence."""
    pieces = record.items if isinstance(record, EvidenceBundle | _Draft) else ()
    items = tuple(change(piece) if piece.is_text else piece for piece in pieces)
    return record.model_copy(update={"items": items}) if items else record


def _measured(piece: Piece) -> Piece:
    content = (piece.text or "").encode()
    sha256 = hashlib.sha256(content).hexdigest()
    return piece.model_copy(update={"size": len(content), "sha256": sha256})


def _resealed(audit: Sequence[Entry], documents: Sequence[Document]) -> Case:
    """The same history with the hashes of its masked texts, so that an import accepts it."""
    bare = {
        each.id: _with_texts(each, lambda piece: piece.model_copy(update={"text": None}))
        for each in documents
    }
    case = Case()
    for entry in audit:
        added = [bare[name] for name, _ in _in_order(entry)]
        case = case.then(entry.action, entry.by, entry.at, added, entry.note, entry.marks, entry)
    return case


def unpack(data: bytes, gate: GateConfig) -> Unpacked:
    """Touches neither the disk nor the database, so a refusal changes nothing."""
    files = _Files(data)
    session, case = files.session(), Case()
    if len(session.audit) > (most := 2 * rules.MAX_ENTRIES):
        raise TooLarge(say("archive.too_many_entries", entries=most))
    for entry in session.audit:
        documents = [files.document(*named) for named in _in_order(entry)]
        with _errors_in(say("archive.entry", file=STATE, number=len(case.audit) + 1)):
            case = _replayed(case, entry, documents)
    with _errors_in(STATE):
        _require_numbering(case)
        for name, value in case.session(session.id):
            if getattr(session, name) != value:
                raise Invalid(say("archive.does_not_follow", field=name))
    if case.request:
        with _errors_in(_path(case.request.id)):
            _raise_first(rules.unsafe_checks(case.request, gate))
    draft = files.draft()
    rules.require_room_for((*case.items, *draft))
    return Unpacked(session.id, case, draft, files.contents)


class _Files:
    def __init__(self, data: bytes) -> None:
        self.contents: dict[str, bytes] = {}
        self._yaml = yaml_files.Reader()
        self._files = unzip(data)

    def session(self) -> SessionState:
        """Other programs have a `state.yaml` too, so whose it is comes before what it lacks."""
        try:
            if not isinstance(fields := self._load(STATE), dict):
                raise damaged(say("archive.in_file", file=STATE, cause=say("archive.empty")))
        except Invalid:
            if _REPORT in self._files or any(map(EXPORTED.fullmatch, self._files)):
                raise
            fields = {}
        if not (_OWN_ID.match(str(fields.get("id"))) or fields.keys() >= _OWN_FIELDS):
            raise foreign(say("archive.other_state"))
        if re.fullmatch("[2-9]|[1-9][0-9]{1,3}", version := str(fields.get("format"))):
            raise Invalid(say("archive.newer", format=version), code="newer_archive")
        with _errors_in(STATE):
            return SessionState.model_validate(fields)

    def record(self, path: str, model: type[M]) -> M:
        found = self._load(path)
        with _errors_in(path):
            return model.model_validate(found)

    def _load(self, path: str) -> Any:
        with _errors_in(path):
            if path not in self._files:
                raise Invalid(say("archive.missing"))
            return self._yaml.load(self._files.pop(path))

    def document(self, document_id: str, sha256: str) -> Document:
        path = _path(document_id)
        document: Document = self.record(path, KINDS[document_id.partition("-")[0]])
        with _errors_in(path):
            if isinstance(document, EvidenceBundle):
                items = tuple(map(self._take_content, document.items))
                document = document.model_copy(update={"items": items})
            if hash_of(document) != sha256:
                raise Invalid(say("archive.document_hash"))
        return document

    def draft(self) -> list[Piece]:
        pieces = self.record(_DRAFT, _Draft).items if _DRAFT in self._files else ()
        with _errors_in(_DRAFT):
            return list(map(self._take_content, pieces))

    def _take_content(self, piece: P) -> P:
        name = repr(piece.name)
        if piece.is_text:
            content = (piece.text or "").encode()
        elif (content := self._files.get(_image_path(piece), b"")) == b"":
            raise Invalid(say("archive.no_screenshot", file=_image_path(piece)))
        if (len(content), hashlib.sha256(content).hexdigest()) != (piece.size, piece.sha256):
            raise Invalid(say("archive.evidence_hash", name=name))
        if not piece.is_text and image_type(content) != piece.media_type:
            raise Invalid(say("archive.evidence_type", name=name, media_type=piece.media_type))
        self.contents[piece.sha256] = content
        return piece.model_copy(update={"text": None})


def _in_order(entry: Entry) -> list[tuple[str, str]]:
    """The entry's document ids and hashes, with the request last even if the YAML was sorted."""
    names = sorted(entry.documents, key=lambda name: (name.startswith("flr"), len(name), name))
    return [(name, entry.documents[name]) for name in names]


def _replayed(case: Case, entry: Entry, documents: Sequence[Document]) -> Case:
    after = case.then(entry.action, entry.by, entry.at, documents, entry.note, entry.marks, entry)
    if after.audit[-1] != entry:
        raise Invalid(say("archive.entry_hash"))
    _raise_first(rules.faults(case, entry.action, documents))
    return after


def _require_numbering(case: Case) -> None:
    """New ids are numbered by counting the existing ones, so a gap would cause a collision."""
    series: dict[str, Sequence[Any]] = {name: case.every(kind) for name, kind in KINDS.items()}
    series["ev"] = case.items
    series["chk"] = [check for each in case.every(FollowUpRequest) for check in each.checks]
    for prefix, records in series.items():
        for number, record in enumerate(records, 1):
            if record.id != (expected := numbered(prefix, number)):
                raise Invalid(say("archive.numbering", found=record.id, expected=expected))


def _raise_first(faults: Iterator[Sentence]) -> None:
    if fault := next(faults, None):
        raise Invalid(fault)


@contextmanager
def _errors_in(file: Sentence | str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise damaged(say("archive.in_file", file=file, cause=describe(error.errors()))) from None
    except SimdeongError as error:
        raise damaged(say("archive.in_file", file=file, cause=error.message)) from None


def _path(document_id: str) -> str:
    return f"{_FOLDERS[document_id.partition('-')[0]]}/{document_id}.yaml"


def _image_path(piece: Piece) -> str:
    return f"images/{piece.sha256}.{piece.media_type.removeprefix('image/')}"
