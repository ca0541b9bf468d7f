import re

import pytest
from fastapi import Request

from agent_runtime.web import rendering, text


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("ko-KR,ko;q=0.9,en;q=0.8", "ko"),
        ("en-US,ko;q=0.9", "en"),
        ("ja, en;q=0.2, KO;q=0.5", "ko"),
        ("ko;q=0", "en"),
        ("kok, ;q=x,,", "en"),
    ],
)
def test_the_language_is_the_best_one_accepted(header, language):
    request = Request({"type": "http", "headers": [(b"accept-language", header.encode())]})
    assert rendering.translator_for(request).language == language


def test_every_string_is_in_both_languages():
    assert {tuple(said) for said in rendering.strings().values()} == {("en", "ko")}
    for key, said in rendering.strings().items():
        assert set(re.findall("{.*?}", said["en"])) == set(re.findall("{.*?}", said["ko"])), key
        assert re.search("[가-힣]", said["ko"]), key


def test_markdown_gives_structure_but_no_links_or_html():
    html = text.prose("# Hi\n**a** __init__.py <i> [x](/y) ![z](/w)\n\n|n|\n|-:|\n|1|")

    assert "<h4>Hi</h4><p><strong>a</strong> __init__.py &lt;i&gt; [x](/y) ![z](/w)</p>" in html
    assert "<td>1</td>" in html
