"""The extension's words, which can be checked without Node."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2] / "editors/vscode"


def test_each_phrase_has_its_fields_in_both_languages():
    source = (ROOT / "src/words.ts").read_text()
    rows = re.findall(r'(?m)^  "([^"]+)": (\[.*\]),$', source)

    assert len(rows) == source.count('": [') > 200
    for key, pair in rows:
        english, korean = json.loads(pair)
        assert set(re.findall("{.*?}", english)) == set(re.findall("{.*?}", korean)), key
        assert re.search("[가-힣]", korean), key


def test_each_name_in_the_manifest_is_in_both_languages():
    used = set(re.findall(r'"%(\w+)%"', (ROOT / "package.json").read_text()))

    for name in ("package.nls.json", "package.nls.ko.json"):
        assert json.loads((ROOT / name).read_text()).keys() == used
