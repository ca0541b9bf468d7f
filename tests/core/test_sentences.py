"""Every sentence of the runtime has both languages, and gets the fields that it names."""

import ast
import re
from pathlib import Path
from string import Formatter

import pytest

import agent_runtime
from agent_runtime.core.causes import readable, runtime_lines
from agent_runtime.core.secrets import MASK, Secrets
from agent_runtime.core.sentences import Sentence, catalog, edited, first_few, joined, say, together
from agent_runtime.core.sentences.recognizing import recognized
from agent_runtime.runs import store as runs
from tests.support.idle_runtime import idle_runtime
from tests.support.repos import fake_secret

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


def test_no_particle_that_depends_on_the_last_sound_follows_a_field():
    """Whether a name takes 이 or 가 cannot be known from its spelling, so write both, or a noun."""
    particle = re.compile(r"\}`?(이|가|은|는|을|를|과|와|으?로)(?![\w(])")
    found = {code for code, each in catalog().items() if particle.search(each.ko)}
    assert found <= {"refusal.budget.spent"}  # Its field is a sentence that ends in 예산.


def test_an_agents_words_stay_as_they_are_beside_a_sentence():
    both = together(["Raised it.", None, say("undo.restored.nothing")], "\n")

    assert both.ko == "Raised it.\n파일을 복원했습니다. 반영할 변경은 없습니다."
    assert edited(both, lambda text: text[-4:]).en == "and."
    assert together(["Raised it.", "", "Twice."], " ") == "Raised it. Twice."


async def test_a_field_named_commit_does_not_make_a_run_count_as_landed(tmp_path, database_url):
    named = Sentence(code="x", fields={"commit": "abcdef0"}, en="abcdef0", ko="abcdef0")
    async with idle_runtime(tmp_path, database_url) as runtime:
        run = await runtime.ask("undo it", kind="code", worker="wallet-api")
        await runtime.finish(run.id, named, "failed")

        assert await runtime.db.read(runs.with_commit, ["payments"], "abcdef0") == []


def test_a_field_does_not_keep_what_an_edit_took_out():
    coloured = say("ending.denied.because", name="Ada", reason="ab\x1b[0mcd")
    plain = edited(coloured, readable)

    assert (plain.ko, plain.fields) == ("Ada 님이 거절했습니다: abcd", {"name": "Ada"})


@pytest.mark.parametrize(
    ("value", "patterns"),
    [
        (fake_secret(), []),
        # In Korean, a particle follows the value, so that `\b` does not match.
        ("corp-4815162342", [r"\bcorp-\d+\b"]),
        # Only the English words around it give this one away.
        ("orchid-lantern", [r"newer work on \S+"]),
    ],
)
def test_what_is_masked_in_the_english_is_masked_in_the_korean_and_the_fields(value, patterns):
    secrets = Secrets(patterns=patterns)
    for sentence in (say("guard.conflict", branch=value), say("guard.conflict", branch=[value])):
        masked = secrets.mask_words(sentence)

        assert masked.en == secrets.mask(sentence.en)
        assert masked.ko == f"{MASK}의 최신 변경과 충돌"
        assert value not in masked.model_dump_json()


def test_the_runtimes_lines_are_found_again_in_a_programs_output():
    output = f"npm error\n\n{say('output.refused', address='a.example:443')}"
    found = recognized(output, "output")

    assert (found.en, found.ko) == (
        output,
        "npm error\n\n심덩이 a.example:443 연결을 차단했습니다.",
    )
    assert recognized("npm error", "output") == "npm error"


def test_each_line_that_travels_as_english_comes_back_as_itself():
    driver = (SOURCE / "machines/checks/driver.py").read_text()
    for code, (english, _) in catalog().items():
        if (group := code.partition(".")[0]) in ("output", "driver", "vote"):
            sent = say(code, **dict.fromkeys(fields_in(english), "7"))
            assert recognized(sent.en, group) == sent
        if group == "driver":
            assert f'f"{english.partition("{")[0]}' in driver, code
        elif group == "output" and code != "output.not_the_preview":
            assert runtime_lines(sent.en) == [sent.en], code
