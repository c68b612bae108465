"""Keys that SDKs and stream assemblers leave on the blocks of an Anthropic body."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._request.blocks import SYSTEM_PROMPT, TOOLS, Block
from .._request.values import dig, without
from .rule import Changes, Draft, Facts, Rejection, Rule

_LEFT_BY_STREAMS = {"index", "partial_json", "parsed_output"}
# Without one of these, or a document's `citations`, the model would answer another question.
_PART_OF_THE_QUESTION = {
    "input",
    "input_schema",
    "strict",
    "context",
    "transformations",
    "tool_calls",
    "output_config",
    "clear_at",
}


@dataclass(frozen=True)
class ExtraKey:
    holder: str  # a block's type, "custom" for a tool, "ephemeral", "system" or "messages"
    key: str


def _key_named(rejection: Rejection) -> Iterator[ExtraKey]:
    *way, key = rejection.captured[0].split(".")
    holders = [step for step in way if not step.isdecimal()]
    if key == "cache_control" and way[-1:] in (["thinking"], ["redacted_thinking"]):
        return  # cache-point moves it
    is_in_a_list = len(way) > 1 and way[0] in ("messages", "system", "tools")
    is_asked_for = not _PART_OF_THE_QUESTION.isdisjoint([*way, key])
    if is_in_a_list and not (is_asked_for or ("citations" in [*way, key] and "text" not in way)):
        yield ExtraKey("custom" if holders[-1] == "tools" else holders[-1], key)


@Rule(
    "extra-field",
    "always",
    only="anthropic",
    errors={"<word>: Extra inputs are not permitted": _key_named},
)
def extra_field(draft: Draft, facts: Facts) -> Changes:
    """A block has a key that Claude does not take, such as a stream assembler's `index`.

    `index`, `partial_json`, `parsed_output`, and `id` on text are dropped after any rejection.
    Another key is dropped from every block of the kind that the error names. A key that is part of
    the question stays: a top-level parameter, `strict`, `tool_calls`, a system message's
    `output_config` or `clear_at`, a document's `citations` or `context`, an image's
    `transformations`, and anything inside `input` or `input_schema`. Where a call's input is only
    in `partial_json`, it is kept as the input.
    """
    keys: dict[str, set[str]] = {"text": {"id"}}
    for fact in facts:
        keys.setdefault(fact.holder, set()).add(fact.key)
    for turn in draft.turns():
        if found := keys.get("messages", set()) & turn.source.keys() - {"role", "content"}:
            turn.source = without(turn.source, *found)
            yield turn, "dropped a key that the model does not take"
        on_any_block = set() if turn.role == TOOLS else _LEFT_BY_STREAMS
        if turn.role == SYSTEM_PROMPT:
            on_any_block = on_any_block | keys.get("system", set())
        for blocks in (list(turn.blocks), *(block.parts for block in turn.blocks if block.parts)):
            for block, following in zip(blocks, [*blocks[1:], None], strict=False):
                unwanted = keys.get(_holder(block), set())
                if block.kind != "cachePoint":
                    unwanted = unwanted | on_any_block
                if "cache_control" in unwanted and following and following.kind == "cachePoint":
                    turn.replace(following)
                if _drop(block, unwanted - {"type"}):
                    yield block, "dropped a key that the model does not take"


def _holder(block: Block) -> str:
    if block.kind == "cachePoint":
        return "ephemeral"
    return "custom" if block.kind == "toolSpec" else str(dig(block.source, "type"))


def _drop(block: Block, unwanted: set[str]) -> bool:
    written = block.body if block.kind == "cachePoint" else block.source
    if block.kind == "looseValue" or not written or unwanted.isdisjoint(written):
        return False
    is_unchanged = block.body is block.original
    if block.kind in ("toolUse", "toolResult", "toolSpec", "cachePoint") or block.body is written:
        block.body = without(block.body, *unwanted - {"name", "content"})
        block.original = block.body if is_unchanged else block.original
    if block.kind == "toolUse" and not block.body.get("input") and written.get("partial_json"):
        block.update(input=written["partial_json"])
    block.source = block.source and without(block.source, *unwanted)
    return True
