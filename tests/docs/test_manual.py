"""The manual keeps up with the product."""

import re
import tomllib
from pathlib import Path

import pytest

from agent_runtime.core.config import Config, Limits, Project, Role, Worker

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
REFERENCE = (ROOT / "docs/configuration.md").read_text()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


@pytest.mark.parametrize("section", [Config, Limits, Role, Project, Worker])
def test_the_reference_names_every_key(section):
    keys = {field.alias or name for name, field in section.model_fields.items()}

    assert {key for key in keys if not re.search(rf"[`\[.]{key}[`\].]", REFERENCE)} == set()


def test_the_references_example_is_a_valid_config():
    example = re.search(r"(?s)```toml\n(.*?)```", REFERENCE)[1]

    assert list(Config.model_validate(tomllib.loads(example)).projects) == ["payments"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"

    files = re.findall(r"`(tests/[\w/]+\.py)`", prose(page))
    source = "".join((ROOT / file).read_text() for file in files)
    for name in re.findall(r"`(test_\w+)`", prose(page)):
        assert f"def {name}(" in source
