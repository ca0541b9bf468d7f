"""A damaged export is refused with a reason, or else comes in unchanged."""

import io
import tempfile
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import yaml
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from agent_runtime.core.config.gate import GateConfig
from agent_runtime.core.errors import Invalid, TooLarge
from agent_runtime.core.redaction import Redactor
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.storage import Storage
from agent_runtime.demo import investigation as demo
from agent_runtime.features.investigations import archive
from tests.fuzz.damage import damaged
from tests.support.investigations import answered, verifying

seeded = settings(
    max_examples=30, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)


@cache
def export():
    with tempfile.TemporaryDirectory() as folder:
        storage = Storage(Path(folder))
        storage.create()
        case = answered(verifying(storage), demo.CONFIRMED)
        return case, archive.pack(storage, Redactor(Secrets()), "inv_" + "0" * 20, case, ())


@cache
def documents():
    with zipfile.ZipFile(io.BytesIO(export()[1])) as packed:
        names = [name for name in packed.namelist() if name.endswith(".yaml")]
        return {name: yaml.safe_load(packed.read(name)) for name in names}


def refused_or_unchanged(data):
    with suppress(Invalid, TooLarge):
        assert archive.unpack(data, GateConfig()).case == export()[0]


@seed(6)
@seeded
@given(st.data())
def test_a_document_of_another_shape_is_refused_or_changes_nothing(data):
    name = data.draw(st.sampled_from(sorted(documents())) | st.just("state.yaml"))
    spoiled, repacked = yaml.safe_dump(data.draw(damaged(documents()[name]))), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(export()[1])) as old, zipfile.ZipFile(repacked, "w") as new:
        for each in old.namelist():
            new.writestr(each, spoiled if each == name else old.read(each))
    refused_or_unchanged(repacked.getvalue())


@seed(6)
@seeded
@given(st.integers(0, 2**20), st.binary(min_size=1, max_size=8))
def test_a_zip_with_other_bytes_is_refused_or_changes_nothing(place, noise):
    whole = export()[1]
    place %= len(whole)
    refused_or_unchanged(whole[:place] + noise + whole[place + len(noise) :])
