import re

import pytest

from agent_runtime.core import markdown


@pytest.mark.parametrize(
    "block",
    [
        "```py\r\n코드\r\n```\r\n",
        "````md\n```\ninner\n```\n````\n",
        "~~~\n```\n~~~\n",
        "- ```sh\n  ls\n  ```\n",
        "        ```\nless indented\n        ```\n",
        "> ```\n> quoted\n> ```\n",
    ],
)
def test_a_fenced_block_ends_at_its_own_fence(block):
    text = f"Type ``` or ~~~ first.\n{block}after\u2028it"
    lines = list(markdown.lines(text))
    assert "".join(line for line, _ in lines) == text
    assert "".join(line for line, fenced in lines if fenced) == block


def test_a_span_ends_at_as_many_backticks_as_opened_it():
    spans = re.finditer(markdown.CODE_SPAN, "`a` ``b ` c`` ```d``` `open\nnext`")
    assert [span[0] for span in spans] == ["`a`", "``b ` c``", "```d```"]


@pytest.mark.parametrize("text", ["{}\n", "\n```json\n{}\n```\n", "~~~JSON\n{}\n~~~", "```\n{}\n"])
def test_an_answer_loses_the_fence_around_it(text):
    assert markdown.unfenced(text) == "{}\n"


@pytest.mark.parametrize("text", ["So:\n```\n{}\n```", "```\n{}\n```\nor\n```\n[]\n```"])
def test_an_answer_with_words_outside_its_fence_stays_whole(text):
    assert markdown.unfenced(text) == text
