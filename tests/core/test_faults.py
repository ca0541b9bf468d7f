"""What Pydantic finds wrong is said in both languages, with the field and its limit."""

import re
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, AwareDatetime, Field, HttpUrl, ValidationError, create_model
from pydantic_core._pydantic_core import list_all_errors

from agent_runtime.conversations.store import Choice
from agent_runtime.core.faults import describe, remedy
from agent_runtime.core.sentences import say
from agent_runtime.execution.requests import RunRequest, Snowflake


def said(model, /, **values):
    with pytest.raises(ValidationError) as raised:
        model.model_validate(values)
    return describe(raised.value.errors())


def refusing(words):
    def validate(value):
        raise ValueError(words)

    return Annotated[str, AfterValidator(validate)]


@pytest.mark.parametrize(
    ("kind", "value", "english", "korean"),
    [
        (Annotated[str, Field(max_length=2000)], "가" * 2001, "at most 2,000 char", "2,000자 이하"),
        (Annotated[str, Field(min_length=1)], "", "cannot be empty", "비워 둘 수 없"),
        (Annotated[str, Field(min_length=7)], "abc", "at least 7 char", "7자 이상"),
        (Annotated[list[int], Field(max_length=2)], [1, 2, 3], "at most 2.", "2개 이하"),
        (Annotated[list[int], Field(min_length=2)], [1], "at least 2 entries", "2개 이상"),
        (Annotated[int, Field(ge=1)], 0, "1 or more", "1 이상"),
        (Annotated[int, Field(le=5)], 6, "5 or less", "5 이하"),
        (Annotated[float, Field(gt=0)], 0, "more than 0", "보다 큰"),
        (Literal["a", "b", "c"], "d", "one of 'a', 'b', 'c'.", "골라 주세요: 'a', 'b', 'c'."),
        (Snowflake, "me", "digits only, at most 20", "숫자만 20자리"),
        (Annotated[str, Field(pattern="^x+$")], "y", "not in the form", "형식이 아닙니다"),
        (int, "many", "a whole number", "정수"),
        (bool, "maybe", "true or false", "true 또는 false"),
        (str, 3, "give text", "문자열"),
        (tuple[str, ...], "a", "a list", "목록"),
        (AwareDatetime, "2030-01-01T09:00", "with its zone", "시간대와 함께"),
        (date, "soon", "a date, such as", "날짜"),
        (HttpUrl, "example", "a whole address", "전체 주소"),
        (refusing("it is odd"), "a", "wanted: it is odd.", "it is odd."),
        (refusing(say("invalid.json")), "a", "wanted: it is not valid JSON.", "JSON이 아닙니다"),
    ],
    ids=lambda value: "",
)
def test_a_fault_names_its_field_and_its_limit(kind, value, english, korean):
    sentence = said(create_model("Form", wanted=(kind, ...)), wanted=value)

    assert sentence.en.startswith("wanted: ")
    assert sentence.ko.startswith("`wanted`: ")
    assert english in sentence.en
    assert korean in sentence.ko


def test_no_kind_of_fault_falls_back_on_pydantics_words():
    for kind in list_all_errors():
        context = (kind["example_context"] or {}) | {"error": ValueError(say("invalid.empty"))}
        fault = {"type": kind["type"], "loc": ("x",), "msg": "RAW", "ctx": context}
        assert re.search("[가-힣]", remedy(fault).ko), kind["type"]
        assert not re.search(r"RAW|should|\^", remedy(fault).en), kind["type"]


def test_a_field_that_people_type_has_its_form_in_words():
    assert said(Choice, model="gpt 5", effort="HIGH").en == (
        "model: give the model's name as its provider spells it: no spaces, and at most 100 "
        "characters. effort: give one word in lower case, such as `low`, `medium` or `high`."
    )


def test_only_the_first_faults_are_told_and_no_value_is_repeated():
    sentence = said(RunRequest, **{f"field{number}": "hunter2" for number in range(50)})

    assert sentence.en.count("there is no such field") == 10
    assert "hunter2" not in sentence.model_dump_json()
