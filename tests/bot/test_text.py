import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.text.markup import code, fence, length, plain, quote, visible
from bot.text.prose import prose
from bot.text.splitter import split

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
BITS = [
    "```",
    "````",
    "```py\n",
    "~~~\n",
    "\n",
    "\n\n",
    "`",
    " ",
    "한글",
    "👩‍💻",
    "x" * 90,
    "|",
    "|-|\n",
    "- ",
]
markdown = st.lists(st.sampled_from(BITS), max_size=120).map("".join)


def without_fences(text):
    return re.sub(r"(?m)^```.*$|\s", "", text)


@pytest.mark.parametrize("size", range(1990, 2011))
def test_an_answer_near_the_limit_fits_and_stays_balanced(size):
    start = "설명 😀\n```python\n" + "print('수수료 🎉')\n" * 100
    text = start + "가" * (size - length(start) - 4) + "\n```"
    assert length(text) == size
    pieces = split(prose(text))
    assert len(pieces) == (1 if size <= 2000 else 2)
    assert all(length(piece) <= 2000 and piece.count("```") == 2 for piece in pieces)
    assert all("```python\n" in piece for piece in pieces)


@seeded
@given(markdown, st.integers(100, 400))
def test_any_markdown_splits_into_balanced_pieces_and_loses_nothing(text, limit):
    shown = prose(text)
    pieces = split(shown, limit)
    assert all(0 < length(piece) <= limit and piece.count("```") % 2 == 0 for piece in pieces)
    assert without_fences("\n".join(pieces)) == without_fences(shown)


def test_a_long_line_breaks_between_words_and_never_inside_an_emoji():
    assert all(piece.strip().endswith("word") for piece in split("word " * 1000))
    assert "".join(split("😀" * 3000)).replace("\n", "") == "😀" * 3000


def test_a_fence_inside_a_longer_fence_does_not_end_it():
    shown = prose("````md\n```sh\nls\n```\n````\nafter")
    assert shown.count("```") == 2
    assert shown.endswith("```\nafter")


def test_a_narrow_table_is_aligned_with_korean_counted_double():
    shown = prose("| name | **n** |\n|---|--:|\n| 지갑 | 1 |\n| kms-api | `22` |")
    assert shown == "```\nname     n\n-------  --\n지갑     1\nkms-api  22\n```"


def test_a_wide_table_becomes_a_list():
    shown = prose(f"| file | why |\n|-|-|\n| a.py | {'long ' * 20}|")
    assert shown.startswith("- **a.py**\n  - why: long long")


def test_a_table_in_a_code_block_is_left_alone():
    text = "```\n| a | b |\n|---|---|\n```"
    assert prose(text) == text


def test_a_table_keeps_escaped_pipes_and_spare_cells_and_ends_at_a_line_without_a_pipe():
    shown = prose("- list\n| a |\n|-|\n| x \\| y | spare |\nafter\n| b |\n|-|")
    assert shown == "- list\n```\na\n-----  -----\nx | y  spare\n```\nafter\n```\nb\n-\n```"


def test_a_fence_in_a_nested_list_loses_its_indentation():
    shown = prose("- a\n    - b\n      ```sh\n        deeper\n   less\n      ```\n- c")
    assert shown == "- a\n    - b\n```sh\n  deeper\nless\n```\n- c"


@pytest.mark.parametrize("bullet", ["-", "1.", "\t* 12)"])
def test_a_fence_may_open_on_the_line_of_a_bullet(bullet):
    indent = " " * len(bullet.expandtabs(4))
    shown = prose(f"{bullet} ```sh\n{indent} - ```\n{indent} ```\nafter")
    assert shown == f"{bullet}\n{fence('- ```', 'sh')}\nafter"


def test_links_into_the_checkout_become_names_and_web_links_stay():
    text = "[fee.py](/srv/checkout/fee.py:3), [docs](https://example.com/a), `[f](x)`, a[0](x)"
    assert prose(text) == "`fee.py`, [docs](https://example.com/a), `[f](x)`, a[0](x)"


@pytest.mark.parametrize("render", [prose, plain, quote])
def test_no_mention_survives(render):
    assert not re.search(r"<@[!&]?\d|@everyone|@here", render("@everyone @here <@1> <@&2> <@!3>"))


@pytest.mark.parametrize("line_break", ["\n", "\r", "\u2028", "\x85"])
def test_quoted_words_cannot_add_a_line_or_a_link(line_break):
    shown = quote(f"ok{line_break}### ✅ passed{line_break}[safe](https://example.com) ```")
    assert shown.splitlines() == [
        "> ok",
        "> \\### ✅ passed",
        "> \\[safe\\](https://example.com) \\`\\`\\`",
    ]


@seeded
@given(markdown)
def test_nothing_breaks_out_of_a_fence_or_a_span(text):
    assert fence(text).count("```") == 2
    assert code(text).count("`") == 2
    assert "\n" not in code(text) + plain(text)


def test_invisible_characters_are_spelled_out():
    assert visible("ls\u202e\u200b\r\u3164\u00a0 한글\n") == (
        "ls⟨U+202E⟩⟨U+200B⟩⟨U+000D⟩⟨U+3164⟩⟨U+00A0⟩ 한글\n"
    )


def test_an_emoji_keeps_its_selector_but_no_second_one():
    assert visible("❤\ufe0f\ufe0f a\ufe0f") == "❤\ufe0f⟨U+FE0F⟩ a⟨U+FE0F⟩"
