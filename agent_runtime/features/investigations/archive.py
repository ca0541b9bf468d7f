"""Export and import as a zip. An import replays the audit trail under the usual rules."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from agent_runtime.core import yaml_files
from agent_runtime.core.config.gate import GateConfig
from agent_runtime.core.decoding import image_type
from agent_runtime.core.errors import Invalid, SimdeongError, TooLarge, explain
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

M = TypeVar("M", bound=BaseModel)
P = TypeVar("P", bound=Piece)

MAX_BYTES = 80 * 2**20
_MAX_UNPACKED = 128 * 2**20
_MAX_FILES = 4000
_STATE, _DRAFT = "state.yaml", "draft.yaml"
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


def pack(storage: Storage, investigation_id: str, case: Case, draft: Sequence[Piece]) -> bytes:
    def with_texts(holder: EvidenceBundle | _Draft) -> BaseModel:
        items = [
            piece.model_copy(update={"text": storage.blob(piece.sha256).read_bytes().decode()})
            if piece.is_text
            else piece
            for piece in holder.items
        ]
        return holder.model_copy(update={"items": tuple(items)})

    records: dict[str, BaseModel] = {_STATE: case.session(investigation_id)}
    for each in case.documents:
        records[_path(each.id)] = with_texts(each) if isinstance(each, EvidenceBundle) else each
    if draft:
        records[_DRAFT] = with_texts(_Draft(items=tuple(draft)))
    images = {_image_path(each): each.sha256 for each in (*case.items, *draft) if not each.is_text}

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, record in records.items():
            data = record.model_dump(mode="json", exclude_none=True)
            named_first = {key: data[key] for key in ("id", "name") if key in data} | data
            archive.writestr(path, yaml_files.dump(named_first))
        for path, sha256 in images.items():
            archive.writestr(path, storage.blob(sha256).read_bytes(), zipfile.ZIP_STORED)
        archive.writestr("report.md", report.render(case))
    return packed.getvalue()


def unpack(data: bytes, gate: GateConfig) -> Unpacked:
    """Touches neither the disk nor the database, so a refusal changes nothing."""
    files = _Files(data)
    session, case = files.record(_STATE, SessionState), Case()
    if len(session.audit) > 2 * rules.MAX_ENTRIES:
        raise TooLarge(f"The audit trail has more than {2 * rules.MAX_ENTRIES:,} entries.")
    for entry in session.audit:
        documents = [files.document(*named) for named in _in_order(entry)]
        with _errors_in(f"{_STATE}, audit entry {len(case.audit) + 1}"):
            case = _replayed(case, entry, documents)
    with _errors_in(_STATE):
        _require_numbering(case)
        for name, value in case.session(session.id):
            if getattr(session, name) != value:
                raise ValueError(f"its {name} does not follow from its audit trail")
    if case.request:
        with _errors_in(_path(case.request.id)):
            _raise_first(rules.unsafe_checks(case.request, gate))
    draft = files.draft()
    if not rules.has_room_for((*case.items, *draft)):
        raise TooLarge(f"The archive holds too much. {rules.ROOM}")
    return Unpacked(session.id, case, draft, files.contents)


class _Files:
    def __init__(self, data: bytes) -> None:
        self.contents: dict[str, bytes] = {}
        self._yaml = yaml_files.Reader()
        self._files = _unzip(data)

    def record(self, path: str, model: type[M]) -> M:
        with _errors_in(path):
            if path not in self._files:
                raise ValueError("it is missing")
            return model.model_validate(self._yaml.load(self._files.pop(path)))

    def document(self, document_id: str, sha256: str) -> Document:
        path = _path(document_id)
        document: Document = self.record(path, KINDS[document_id.partition("-")[0]])
        with _errors_in(path):
            if isinstance(document, EvidenceBundle):
                items = tuple(map(self._take_content, document.items))
                document = document.model_copy(update={"items": items})
            if hash_of(document) != sha256:
                raise ValueError("it does not match its hash in the audit trail")
        return document

    def draft(self) -> list[Piece]:
        pieces = self.record(_DRAFT, _Draft).items if _DRAFT in self._files else ()
        with _errors_in(_DRAFT):
            return list(map(self._take_content, pieces))

    def _take_content(self, piece: P) -> P:
        if piece.is_text:
            content = (piece.text or "").encode()
        elif (content := self._files.get(_image_path(piece), b"")) == b"":
            raise ValueError(f"the screenshot {_image_path(piece)} is missing")
        if (len(content), hashlib.sha256(content).hexdigest()) != (piece.size, piece.sha256):
            raise ValueError(f"the evidence {piece.name!r} does not match its size and hash")
        if not piece.is_text and image_type(content) != piece.media_type:
            raise ValueError(f"the evidence {piece.name!r} is no {piece.media_type}")
        self.contents[piece.sha256] = content
        return piece.model_copy(update={"text": None})


def _unzip(data: bytes) -> dict[str, bytes]:
    # zipfile allocates a record for every entry on opening, so count the entries first.
    if data.count(b"PK\x01\x02") > _MAX_FILES:
        raise TooLarge(f"The archive has more than {_MAX_FILES:,} files.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            if sum(entry.file_size for entry in entries) > _MAX_UNPACKED:
                raise TooLarge(f"The archive unpacks to more than {_MAX_UNPACKED // 2**20} MiB.")
            files = {e.filename.replace("\\", "/"): _inflate(archive, e) for e in entries}
    except SimdeongError:
        raise
    except Exception as error:  # zipfile passes on whatever its readers raise.
        raise _refusal(f"it is not a zip, or it is damaged ({error!s:.200})") from None
    if len(files) < len(entries):
        raise _refusal("it holds two files of the same name")
    # Someone who unpacks an export and zips it again often puts it in a folder.
    state = min((p for p in files if p.rpartition("/")[2] == _STATE), key=len, default=_STATE)
    root = state.removesuffix(_STATE)
    return {path.removeprefix(root): each for path, each in files.items() if path.startswith(root)}


def _inflate(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """zipfile stops at an entry's declared size only for these methods, and with `read(size)`."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _refusal("it is not compressed with Deflate. Zip it again with the usual settings")
    with archive.open(entry) as file:
        return file.read(entry.file_size)


def _in_order(entry: Entry) -> list[tuple[str, str]]:
    """The entry's document ids and hashes, with the request last even if the YAML was sorted."""
    names = sorted(entry.documents, key=lambda name: (name.startswith("flr"), len(name), name))
    return [(name, entry.documents[name]) for name in names]


def _replayed(case: Case, entry: Entry, documents: Sequence[Document]) -> Case:
    after = case.then(entry.action, entry.by, entry.at, documents, entry.note, entry.marks)
    if after.audit[-1] != entry:
        raise ValueError("it does not match its hash")
    _raise_first(rules.faults(case, entry.action, documents))
    return after


def _require_numbering(case: Case) -> None:
    """New ids are numbered by counting the existing ones, so a gap would cause a collision."""
    series: dict[str, Sequence[Any]] = {name: case.every(kind) for name, kind in KINDS.items()}
    series["ev"] = case.items
    series["chk"] = [check for each in case.every(FollowUpRequest) for check in each.checks]
    for prefix, records in series.items():
        for number, record in enumerate(records, 1):
            if record.id != numbered(prefix, number):
                raise ValueError(f"{record.id} stands where {numbered(prefix, number)} should")


def _raise_first(faults: Iterator[str]) -> None:
    if fault := next(faults, None):
        raise ValueError(fault)


@contextmanager
def _errors_in(where: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise _refusal(f"{where}: {explain(error.errors())}") from None
    except (ValueError, SimdeongError) as error:
        raise _refusal(f"{where}: {error}") from None


def _refusal(cause: str) -> Invalid:
    return Invalid(f"Cannot import this archive: {cause.rstrip('.')}.", code="damaged_archive")


def _path(document_id: str) -> str:
    return f"{_FOLDERS[document_id.partition('-')[0]]}/{document_id}.yaml"


def _image_path(piece: Piece) -> str:
    return f"images/{piece.sha256}.{piece.media_type.removeprefix('image/')}"
