"""The bot shows the runtime's sentence for an error, and heads each ending in its own words."""

import ast
import re
from pathlib import Path

import agent_runtime
from bot.models import Sentence
from bot.replies import explain
from bot.runtime import Refusal
from bot.strings import Strings, catalog

# The source does not spell these out as an error's code.
COMPUTED = {"bad_path", "bad_topic", "engine_login", "target_changed", "votes_missing"}
# These refuse no request. They end a run, whose result is headed by `result.<outcome>.<code>`.
ENDINGS = {
    *("engine_crashed", "engine_login", "evaluation_failed", "mcp_error", "model_error"),
    *("no_pull_request", "no_sandbox", "nothing_to_land", "path_taken", "push_refused"),
    *("runtime_stopped", "secret", "setup_failed", "unusable_artifact", "unusable_output"),
    *("not_checked", "scope_narrowed", "target_changed", "votes_missing", "worker_removed"),
    *("context_overflow", "withdrawn", "forge_rate_limited", "machine_lost"),
}
BOTH = {"config", "database", "disk", "git", "internal", "rate_limited", "unavailable"}


def codes_in(node):
    match node:
        case ast.keyword("code", ast.Constant(str(code))):
            yield code
        case ast.Call(ast.Name("problem"), [_, ast.Constant(code), *_]):
            yield code
        case ast.Call(ast.Name("Finish"), [_, _, ast.Constant(str(code)), *_]):
            yield code
        case ast.ClassDef(body=body):
            for line in body:
                match line:
                    case ast.Assign([ast.Name("code")], ast.Constant(code)):
                        yield code
                    case ast.Assign([ast.Tuple([_, ast.Name("code")])], ast.Tuple([_, value])):
                        yield value.value


def test_every_ending_has_a_headline_and_the_bot_words_no_code_that_the_runtime_lacks():
    sources = [path.read_text() for path in Path(agent_runtime.__file__).parent.rglob("*.py")]
    trees = (ast.parse(source) for source in sources if "code" in source or "Finish" in source)
    codes = COMPUTED | {
        code for tree in trees for node in ast.walk(tree) for code in codes_in(node)
    }
    refusals = {key.removeprefix("refusal.") for key in catalog() if key.startswith("refusal.")}
    headlines = {key.split(".")[-1] for key in catalog() if key.startswith("result.")}

    assert refusals - codes == set()
    assert (ENDINGS | BOTH | {"checks_failed", "conflict"}) - headlines == set()
    assert ENDINGS - codes == set()


def test_no_string_of_the_bot_only_wraps_the_runtimes_sentence():
    for key, texts in catalog().items():
        if key.startswith("refusal.") and key != "refusal.error":
            assert re.search("[A-Za-z]", texts["en"].replace("{detail}", "")), key
            assert ("{detail}" in texts["en"]) == ("{detail}" in texts["ko"]), key


def test_a_refusal_is_the_runtimes_sentence_with_only_what_discord_adds():
    sentence = Sentence(code="x", fields={}, en="No, *@everyone*.", ko="안 됩니다.")

    def shown(status, code, language):
        return explain(Refusal(status, code, sentence.en, sentence), Strings(language))

    assert shown(409, "brand_new", "en") == "⚠️ No, \\*@\u200beveryone\\*."
    assert shown(403, "not_a_member", "ko") == "🔒 안 됩니다."
    assert shown(429, "too_many", "ko") == "⏳ 안 됩니다."
    assert shown(409, "not_resumable", "ko") == "⚠️ 안 됩니다. 스레드에서 다시 요청해 주세요."


def test_an_error_in_english_alone_is_headed_in_korean_and_keeps_its_cause():
    refusal = Refusal(409, "brand_new", "The moon is full.")
    assert explain(refusal, Strings("en")) == "⚠️ The moon is full."
    assert explain(refusal, Strings("ko")) == "⚠️ 요청을 처리하지 못했습니다. The moon is full."
