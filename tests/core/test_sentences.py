"""Every sentence of the runtime has both languages, and gets the fields that it names."""

import ast
import re
from pathlib import Path
from string import Formatter

import agent_runtime
from agent_runtime.core.sentences import catalog, first_few, joined, say

SOURCE = Path(agent_runtime.__file__).parent


def fields_in(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def calls():
    """Each `say` in the source: where it is, the codes that it can name, and its fields."""
    for path in sorted(SOURCE.rglob("*.py")):
        source = path.read_text()
        speaks = "core.sentences import" in source or path.parent.name == "sentences"
        for node in ast.walk(ast.parse(source)) if speaks else ():
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "say":
                where = f"{path.relative_to(SOURCE)}:{node.lineno}"
                for pattern in patterns(node.args[0]):
                    codes = [code for code in catalog() if re.fullmatch(pattern, code)]
                    yield where, codes, {each.arg for each in node.keywords}


def patterns(code):
    match code:
        case ast.Constant():
            return [re.escape(code.value)]
        case ast.IfExp():
            return patterns(code.body) + patterns(code.orelse)
        case ast.JoinedStr(values=[ast.Constant(), *_]):
            parts = (
                patterns(p)[0] if isinstance(p, ast.Constant) else r"[\w-]+" for p in code.values
            )
            return ["".join(parts)]
    raise AssertionError(f"Spell the code out, so that it can be checked: {ast.unparse(code)}")


def test_each_code_is_worded_in_korean_with_the_same_fields():
    for code, (english, korean) in catalog().items():
        assert fields_in(english) - {"count"} == fields_in(korean) - {"count"}, code
        if re.search("[A-Za-z]{2}", re.sub(r"\{.*?\}", "", english)):
            assert re.search("[가-힣]", korean), code


def test_each_call_names_a_code_and_gives_its_fields_and_no_code_is_unused():
    used = set()
    for where, codes, given in calls():
        assert codes, f"{where} names no code"
        for code in codes:
            # `None` stands for `**fields`, which cannot be read here.
            assert None in given or fields_in(catalog()[code].en) <= given, (where, code)
            used |= {code, f"{code}.one"}
    used |= {code for code in catalog() if code.startswith("driver.")}
    assert set(catalog()) - used == set()


def test_a_field_stays_text_and_a_sentence_in_a_sentence_follows_the_language():
    typed = say("ending.denied.because", name="{reason}", reason=["a.py", "{b}.py"])
    nested = say("ending.denied.because", name="민수", reason=say("ending.denied", name="Ada"))

    assert str(typed) == "Denied by {reason}: a.py, {b}.py"
    assert typed.fields == {"name": "{reason}", "reason": ("a.py", "{b}.py")}
    assert nested.ko == "민수 님이 거절했습니다: Ada 님이 거절했습니다."


def test_joined_sentences_keep_both_languages_and_leave_out_what_is_empty():
    paths = first_few(["a", "b", "c", "d"], 2)
    whole = joined(say("ending.denied", name="Ada"), "", paths, None, "fatal: no", by="\n")

    assert (whole.code, whole.fields) == ("ending.denied", {"name": "Ada"})
    assert whole.en == "Denied by Ada.\na, b and 2 more\nfatal: no"
    assert whole.ko == "Ada 님이 거절했습니다.\na, b 외 2개\nfatal: no"
    assert first_few(["a", "b"], 2) == "a, b"
