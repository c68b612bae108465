"""A short way to write requests: U[...] and A[...] are messages, and a string is a text block."""

from dataclasses import dataclass, field

from .. import files

PLAIN = "example.plain-model"  # no family: the common ground
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
CLAUDE_3 = "anthropic.claude-3-5-haiku-20241022-v1:0"
SONNET_4 = "us.anthropic.claude-sonnet-4-20250514-v1:0"
SONNET_4_6 = "us.anthropic.claude-sonnet-4-6"
SONNET_5 = "global.anthropic.claude-sonnet-5"
OPUS_4_8 = "us.anthropic.claude-opus-4-8"
NOVA = "us.amazon.nova-2-lite-v1:0"
NOVA_PRO = "us.amazon.nova-pro-v1:0"
LLAMA = "us.meta.llama4-maverick-17b-instruct-v1:0"
MISTRAL_LARGE = "mistral.mistral-large-3-675b-instruct"
MISTRAL_SMALL = "mistral.mistral-small-2402-v1:0"
PIXTRAL = "us.mistral.pixtral-large-2502-v1:0"
WRITER = "us.writer.palmyra-x4-v1:0"
DEEPSEEK = "us.deepseek.r1-v1:0"
GPT_OSS = "openai.gpt-oss-120b-1:0"
GPT_5_6 = "us.openai.gpt-5.6-sol"
QWEN = "qwen.qwen3-32b-v1:0"
KIMI = "moonshot.kimi-k2-thinking"
KIMI_K3 = "moonshot.kimi-k3"
NOVA_LITE = "us.amazon.nova-lite-v1:0"
NOVA_MICRO = "us.amazon.nova-micro-v1:0"
PROMPT = "arn:aws:bedrock:us-east-1:123456789012:prompt/ABCDEFGHIJ:1"
MODELS = [
    *(PLAIN, CLAUDE, CLAUDE_3, SONNET_4, SONNET_4_6, SONNET_5, OPUS_4_8, NOVA, NOVA_PRO, LLAMA),
    *(MISTRAL_LARGE, MISTRAL_SMALL, PIXTRAL, WRITER, DEEPSEEK, GPT_OSS, GPT_5_6, QWEN, KIMI),
    *(KIMI_K3, NOVA_LITE),
]

PNG, JPEG = files.picture("png"), files.picture("jpeg")
CP = {"cachePoint": {"type": "default"}}
CP_1H = {"cachePoint": {"type": "default", "ttl": "1h"}}
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}

START = "[conversation start]"
CONTINUE = "[continue] (added automatically; the user has said nothing new)"
NO_OUTPUT = "[tool returned no output]"
NO_RESULT = "[no result was recorded for this tool call]"
ATTACHED = "[document attached]"
FROM_TOOL = "[attached to the tool output above]"


def blocks(items):
    return [{"text": item} if item is None or isinstance(item, str) else item for item in items]


def U(*content):
    return {"role": "user", "content": blocks(content)}


def A(*content):
    return {"role": "assistant", "content": blocks(content)}


def S(*content):
    return {"role": "system", "content": blocks(content)}


def T(*content):
    return {"role": "tool", "content": blocks(content)}


def use(id, name="f", **fields):
    return {"toolUse": {"toolUseId": id, "name": name, "input": {}, **fields}}


def res(id, *content, **fields):
    return {"toolResult": {"toolUseId": id, "content": blocks(content or ["ok"]), **fields}}


def empty(id, **fields):
    return {"toolResult": {"toolUseId": id, "content": [], **fields}}


def R(signature="signed", text="hmm"):
    signed = {"signature": signature} if signature else {}
    return {"reasoningContent": {"reasoningText": {"text": text, **signed}}}


REDACTED = {"reasoningContent": {"redactedContent": b"opaque"}}


def doc(name="notes", format="txt", data=None):
    data = data or (files.pdf() if format == "pdf" else b"words")
    return {"document": {"name": name, "format": format, "source": {"bytes": data}}}


def img(format="png", data=PNG):
    source = {"bytes": data} if data else {"s3Location": {"uri": "s3://bucket/picture"}}
    return {"image": {"format": format, "source": source}}


def found(source="wiki"):
    return {"searchResult": {"source": source, "title": "Stock", "content": [{"text": "Seven."}]}}


def ban(name="f"):
    return {"toolRemoval": {"tool": {"type": "tool_reference", "name": name}}}


def allow(name="f"):
    return {"toolAddition": ban(name)["toolRemoval"]}


def spec(name="f", schema=None, **fields):
    schema = {"type": "object"} if schema is None else schema
    return {"toolSpec": {"name": name, "inputSchema": {"json": schema}, **fields}}


def req(*messages, tools=None, choice=None, system=None, extra=None, **config):
    """A request. It declares the tool `f` if it has tool blocks, unless `tools` is False."""
    request = {"messages": list(messages)}
    kinds = {
        kind
        for message in messages
        for block in message["content"] or ()
        for kind in block
        if block[kind]
    }
    if tools is None and (choice or kinds & {"toolUse", "toolResult"}):
        tools = [spec()]
    if isinstance(tools, list):
        request["toolConfig"] = {"tools": tools, **({"toolChoice": choice} if choice else {})}
    if system is not None:
        request["system"] = blocks(system)
    if extra:
        request["additionalModelRequestFields"] = extra
    if config:
        request["inferenceConfig"] = config
    return request


@dataclass
class Case:
    """A request, what must go on the wire (None: the same), and the rules that must be named."""

    name: str
    rules: str
    request: dict
    wire: dict | None = None
    model: str = PLAIN
    # Quirks that the stand-in gives to no model of its own.
    rejects: list = field(default_factory=list)
    # Whether the repair waits for a rejection, and how many it then takes.
    resends: int = 0
    # False for the few repairs of a shape that this model would have taken.
    fails_unguarded: bool = True
    # False for values that JSON cannot hold.
    fits_a_file: bool = True


def unchanged(name, request, model=PLAIN):
    return Case(name, "", request, model=model, fails_unguarded=False)


def earlier(*content, **options):
    """A history whose first message holds these blocks."""
    return req(U("look", *content), A("noted"), U("go on"), **options)


def healed(name, rules, model, request, wire, resends=1):
    """`model` is a model id, or the name of a quirk."""
    if "." in model:
        return Case(name, rules, request, wire, model, resends=resends)
    return Case(name, rules, request, wire, "example.quirky", model.split(), resends)
