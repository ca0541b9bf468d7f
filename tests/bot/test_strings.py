import ast
import re
from pathlib import Path
from string import Formatter

import pytest

import bot
from bot.strings import LANGUAGES, Strings, catalog, locale_for


def fields(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def test_every_string_has_both_languages_with_the_same_fields():
    for key, texts in catalog().items():
        assert sorted(texts) == sorted(LANGUAGES), key
        assert all(texts.values()), key
        assert fields(texts["en"]) == fields(texts["ko"]), key
        assert re.search("[가-힣]", texts["ko"]) or not re.search("[a-z] [a-z]", texts["en"]), key


def test_every_key_that_the_code_names_exists():
    named = {
        node.args[0].value
        for path in Path(bot.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", None) in ("t", "UserError")
        and isinstance(node.args[0], ast.Constant)
    }
    assert len(named) > 50
    assert named - set(catalog()) == set()


def test_one_of_something_has_its_own_form():
    assert Strings("en")("run.stopping", count=1) == "Stopping the run."
    assert Strings("en")("run.stopping", count=2) == "Stopping 2 runs."


@pytest.mark.parametrize(
    ("text", "server", "language"),
    [
        ("fix it", "en-US", "en"),
        ("fix it", "ko", "ko"),
        ("고쳐 줘", "en-US", "ko"),
        ("x", "fr", "en"),
    ],
)
def test_the_language_follows_the_request_then_the_server(text, server, language):
    assert Strings.of(locale_for(text, server)).language == language
