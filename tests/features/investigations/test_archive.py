import gzip
import io
import random
import zipfile

import pytest
import yaml

from agent_runtime.core.config.gate import GateConfig
from agent_runtime.core.errors import Invalid, TooLarge
from agent_runtime.core.redaction import Redactor
from agent_runtime.core.secrets import Secrets
from agent_runtime.demo import investigation as demo
from agent_runtime.features.investigations import archive
from agent_runtime.features.investigations.documents import (
    Particulars,
    Piece,
    Provenance,
    Translation,
)
from tests.support.investigations import PNG, WHEN, WHO, answered, opened, submitted, verifying
from tests.support.repos import fake_secret

ID = "inv_" + "0" * 20


def exported(storage, case, draft=()):
    with zipfile.ZipFile(
        io.BytesIO(archive.pack(storage, Redactor(Secrets()), ID, case, draft))
    ) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return data.getvalue()


def unpack(files):
    return archive.unpack(zipped(files), GateConfig())


@pytest.fixture(scope="module")
def case(storage):
    return answered(verifying(storage), demo.CONFIRMED)


@pytest.fixture(scope="module")
def files(storage, case):
    return exported(storage, case)


def test_an_export_comes_back_whole(case, files):
    unpacked = unpack(files)
    assert (unpacked.id, unpacked.case) == (ID, case)
    assert PNG in unpacked.contents.values()


def test_an_export_masks_a_stored_secret_and_can_still_be_imported(storage):
    key = fake_secret()
    case = submitted(opened(f"Slow since {key}"), storage, f"로그 {key}\n".encode(), b"ok", PNG)
    case = answered(case, demo.FIRST_ROUND).then("escalated", WHO, WHEN, note=f"Try {key}")
    files = exported(storage, case, [Piece(**case.items[0].model_dump(exclude={"id"}))])
    assert not any(key.encode() in content for content in files.values())

    back = unpack(files)
    assert (back.case.symptom, back.case.state) == ("Slow since [masked]", "escalated")
    contents = [back.contents[each.sha256] for each in (*back.case.items, *back.draft)]
    assert contents == [masked := "로그 [masked]\n".encode(), b"ok", PNG, masked]
    assert back.case.documents[1:] == case.documents[1:]


def test_any_text_comes_back_as_it_was(storage):
    rng = random.Random(7)
    parts = [*" \t\n\r\x85\u2028\ufeff\x01\0\x7f#:-'\"\\&*!|>가🙏", "null", "007", "---", "a" * 120]
    for _ in range(150):
        text = "".join(rng.choices(parts, k=rng.randrange(6)))
        case = submitted(opened(text), storage, text.encode())
        assert unpack(exported(storage, case)).case == case


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("T09:30:00Z", "T18:30:00+09:00").encode(),
        lambda text: yaml.safe_dump(yaml.safe_load(text), sort_keys=True).encode(),
    ],
)
def test_files_may_be_saved_again_and_zipped_in_a_folder(case, files, resave):
    again = {
        f"조사/{name}": resave(content.decode()) if name.endswith(".yaml") else content
        for name, content in files.items()
    }
    assert unpack(again | {"__MACOSX/조사/._state.yaml": b"\0"}).case == case


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("bundles/evb-002.yaml", b"41209", b"91209", "'file 3' does not match its size and hash"),
        ("bundles/evb-002.yaml", b"name: ada", b"name: eve", "evb-002.yaml: it does not match"),
        ("hypotheses/h-001.yaml", b"0.55", b"0.95", "h-001.yaml: it does not match"),
        ("hypotheses/h-001.yaml", b"refutes", b"weakens", "must refute"),
        ("state.yaml", b"chk-001: done", b"chk-001: open", "entry 4: it does not match"),
        ("state.yaml", b"\nstate: resolved", b"\nstate: intake", "state does not follow"),
        ("state.yaml", b"format: 1", b"format: 2", "A newer Simdeong"),
        ("state.yaml", b"id: inv_", b"id: in_", "state.yaml: id"),
        ("state.yaml", b"format: 1", b"a: &a [1]\nb: *a", "alias"),
        ("state.yaml", b"format: 1", b"a: " + b"[" * 50 + b"]" * 50, "nested"),
        ("state.yaml", b"format: 1", b"a: [" + b"1," * 400_000 + b"]", "YAML values"),
        ("state.yaml", b"format: 1", b"\tformat: '", "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_changed_file_is_refused_with_the_cause(files, name, old, new, cause):
    assert old in files[name]
    with pytest.raises(Invalid, match=cause):
        unpack(files | {name: files[name].replace(old, new)})


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"%PDF-1.7 see state.yaml",
        gzip.compress(b"state.yaml"),
        zipped({}),
        zipped({"app.log": b"cannot read state.yaml"}, zipfile.ZIP_STORED),
        zipped({"app.log": b"slow"}, zipfile.ZIP_BZIP2),
        zipped({"app.log": b"slow" * 99})[:60],
        zipped(dict.fromkeys(map(str, range(4001)), b"")),
        zipped({"helm/state.yaml": b"format: 2\nreleases: []"}),
        zipped({"state.yaml": b"a: &a [1]\nb: *a"}),
        zipped({"state.yaml": b"- one\n- two"}),
        zipped({"state.yaml": b"id: ses-1\nformat: 3", "bundles/evb-001.yaml": b"id: evb-001"}),
    ],
    ids=len,
)
def test_what_simdeong_did_not_export_is_foreign_and_neither_damaged_nor_newer(data):
    with pytest.raises(Invalid) as refused:
        archive.unpack(data, GateConfig())
    assert refused.value.code == "foreign_archive"


def test_what_people_added_after_the_verdict_comes_back_and_is_covered_by_the_hashes(storage, case):
    added = {
        "corrected": Particulars(corrections={"ev-001": Provenance(kind="log", captured_at=WHEN)}),
        "fix_started": Particulars(run_id="run_" + "0" * 20),
        "fix_applied": Particulars(applied_at=WHEN.replace(hour=1)),
        "reopened": None,
        "turn_failed": Particulars(sentence=Translation(code="late", en="30", ko="30초")),
    }
    for action, particulars in added.items():
        case = case.then(action, WHO, WHEN, particulars=particulars)
    files = exported(storage, case)

    assert unpack(files).case == case
    for old, new in [(b"kind: log", b"kind: note"), (b"T01:30", b"T02:30")]:
        with pytest.raises(Invalid, match="does not match its hash"):
            unpack(files | {"state.yaml": files["state.yaml"].replace(old, new)})


def test_every_file_but_the_report_is_needed(files):
    for lost in files.keys() - {"report.md"}:
        with pytest.raises(Invalid, match=lost):
            unpack({name: content for name, content in files.items() if name != lost})


def test_sound_hashes_do_not_excuse_a_broken_rule(storage):
    unfounded = answered(verifying(storage), demo.CONFIRMED | {"evidence": ["ev-099"]})
    with pytest.raises(Invalid, match="no item 'ev-099'"):
        unpack(exported(storage, unfounded))


def test_the_checklist_must_pass_the_gate_of_its_new_project(files):
    with pytest.raises(Invalid, match="forbids `iostat`"):
        archive.unpack(zipped(files), GateConfig(deny=["iostat"]))


def test_oversized_archives_are_refused(files):
    with pytest.raises(TooLarge, match="unpacks to more"):
        unpack(files | {"zeros": bytes(129 * 2**20)})
    with pytest.raises(TooLarge, match="4,000 files"):
        unpack(files | dict.fromkeys(map(str, range(4001)), b""))
    with pytest.raises(Invalid, match="Deflate"):
        archive.unpack(zipped(files, zipfile.ZIP_BZIP2), GateConfig())


def test_random_damage_is_refused_or_changes_nothing(case, files):
    rng, whole, refused = random.Random(11), zipped(files), 0
    junk = [b"", b"\n", b": ", b"- ", b"[", b"{}", b"? [a]\n", b"!!binary ", b"\xff", b'"\\ud800"']

    def damaged(data):
        at = rng.randrange(len(data))
        return data[:at] + rng.choice([*junk, rng.randbytes(4)]) + data[at + rng.randrange(9) :]

    for _ in range(250):
        name = rng.choice([None, "state.yaml", *files])
        data = zipped(files | {name: damaged(files[name])}) if name else damaged(whole)
        try:
            assert archive.unpack(data, GateConfig()).case == case
        except (Invalid, TooLarge):
            refused += 1
    assert refused > 180
