"""Each of the runtime's error codes that can reach Discord has words of its own there."""

import ast
from pathlib import Path

import agent_runtime
from bot.replies import explain
from bot.runtime import Refusal
from bot.strings import Strings, catalog

# The source does not spell these out as an error's code.
COMPUTED = {"bad_path", "bad_topic", "engine_login"}
NEVER_IN_DISCORD = {
    # The bot names a channel and no project, and asks which worker instead.
    *("unknown_project", "worker_required"),
    # Of routes that the bot does not call: signed links and long polls.
    *("bad_link", "expired_link", "too_many_waits"),
    # The runtime handles these itself.
    *("merge_conflict", "notion", "service_failed"),
}
# These refuse no request. They end a run, whose result is headed by `result.<outcome>.<code>`.
ENDINGS = {
    *("engine_crashed", "engine_login", "evaluation_failed", "mcp_error", "model_error"),
    *("no_pull_request", "no_sandbox", "nothing_to_land", "path_taken", "push_refused"),
    *("runtime_stopped", "secret", "setup_failed", "unusable_artifact", "unusable_output"),
    *("not_checked", "scope_narrowed", "target_changed", "votes_missing", "worker_removed"),
    *("context_overflow", "withdrawn"),
}
# These close a card, which then says `approval.void.<code>`.
VOIDS = {"changes_requested", "edited", "paused"}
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


def test_every_code_of_the_runtime_has_its_words():
    sources = [path.read_text() for path in Path(agent_runtime.__file__).parent.rglob("*.py")]
    trees = (ast.parse(source) for source in sources if "code" in source or "Finish" in source)
    codes = COMPUTED | {
        code for tree in trees for node in ast.walk(tree) for code in codes_in(node)
    }
    refusals = {key.removeprefix("refusal.") for key in catalog() if key.startswith("refusal.")}
    headlines = {key.split(".")[-1] for key in catalog() if key.startswith("result.")}

    assert codes - NEVER_IN_DISCORD - ENDINGS - VOIDS == refusals
    assert all(f"approval.void.{code}" in catalog() for code in VOIDS)
    assert (ENDINGS | BOTH | {"checks_failed", "conflict"}) - headlines == set()
    assert (NEVER_IN_DISCORD | ENDINGS | VOIDS) - codes == set()


def test_a_code_from_a_newer_runtime_is_headed_in_korean_and_keeps_its_cause():
    refusal = Refusal(409, "brand_new", "The moon is full.")
    assert explain(refusal, Strings("en")) == "⚠️ The moon is full."
    assert explain(refusal, Strings("ko")) == "⚠️ 요청을 처리하지 못했습니다. The moon is full."
