"""Writes fixtures/golden.json: what openai-harmony 0.0.8 makes of fixtures/cases.json and of seeded random schemas.

Usage, from the repository's root: python test/harmony/make_golden.py [SCHEMA_COUNT]
"""

import json
import os
import random
import sys
from pathlib import Path

os.environ["TIKTOKEN_ENCODINGS_BASE"] = "node_modules/gpt-tokenizer/data"
import openai_harmony as harmony

FIXTURES = Path(__file__).parent / "fixtures"
ENCODING = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
OPTIONAL = {
    "description": ["Depth.", "Depth.", "Two\nlines", ""],
    "title": ["Port"],
    "default": ["low", 'a "b"', 3, 2.5, None, True, [1, "x"], {"k": "v"}],
    "examples": [[], ["Oban", 4], [7]],
    "nullable": [True, False],
    "enum": [[], ["low", "high"], [1, 2], ["null", 1]],
}


def random_schema(depth: int) -> dict:
    kinds = ["string", "string", "integer", "number", "boolean", "null", ["integer", "null"], None]
    kind = random.choice(kinds + ["object", "object", "array", "oneOf", "oneOf", "anyOf"] * (depth > 0) * 2)
    schema = {key: random.choice(values) for key, values in OPTIONAL.items() if random.random() < 0.3}
    if kind in ("oneOf", "anyOf"):
        return schema | {kind: [random_schema(depth - 1) for _ in range(random.randint(0, 3))]}
    if kind == "object":
        names = random.sample(["port", "at-time", "z"], random.randint(0, 3))
        schema |= {"properties": {name: random_schema(depth - 1) for name in names}, "required": ["port"]}
    if kind == "array" and random.random() < 0.8:
        schema["items"] = random_schema(depth - 1)
    return schema if kind is None else schema | {"type": kind}


def message_of(given: dict) -> harmony.Message:
    if given["kind"] == "system":
        content = harmony.SystemContent.new()
        content.model_identity = given.get("identity", content.model_identity)
        content.knowledge_cutoff = given.get("knowledgeCutoff", content.knowledge_cutoff)
        content.conversation_start_date = given.get("date")
        content.reasoning_effort = harmony.ReasoningEffort(given.get("effort", "medium").title())
        for name in given.get("builtins", []):
            content = getattr(content, f"with_{name}_tool")()
        return harmony.Message.from_role_and_content(harmony.Role.SYSTEM, content)
    if given["kind"] == "developer":
        content = harmony.DeveloperContent(instructions=given.get("instructions"))
        if "functions" in given:
            content = content.with_function_tools([harmony.ToolDescription(**tool) for tool in given["functions"]])
        return harmony.Message.from_role_and_content(harmony.Role.DEVELOPER, content)
    name, kind = given["author"], given.get("contentType")
    author = harmony.Author(role=name) if name in ("user", "assistant") else harmony.Author(role="tool", name=name)
    message = harmony.Message.from_author_and_content(author, given["text"])
    message.channel, message.recipient = given.get("channel"), given.get("recipient")
    message.content_type = kind and "<|constrain|>" * kind["constrained"] + kind["name"]
    return message


def render(messages: list[dict]) -> list[int]:
    conversation = harmony.Conversation.from_messages([message_of(message) for message in messages])
    config = harmony.RenderConversationConfig(auto_drop_analysis=False)
    return ENCODING.render_conversation_for_completion(conversation, harmony.Role.ASSISTANT, config)


def parse(text: str) -> dict:
    ids = ENCODING.encode(text, allowed_special="all")
    messages = [
        {
            "author": message.author.name or message.author.role.value,
            "channel": message.channel,
            "recipient": message.recipient,
            "contentType": message.content_type and message.content_type.replace("<|constrain|>", ""),
            "text": message.content[0].text,
        }
        for message in ENCODING.parse_messages_from_completion_tokens(ids, harmony.Role.ASSISTANT)
    ]
    return {"text": text, "ids": ids, "messages": messages}


def declare(schema: dict) -> dict:
    tool = {"name": "f", "description": "", "parameters": schema}
    return {"schema": schema, "text": ENCODING.decode(render([{"kind": "developer", "functions": [tool]}]))}


random.seed(1)
cases = json.loads((FIXTURES / "cases.json").read_text(encoding="utf-8"))
count = int(sys.argv[1]) if len(sys.argv) > 1 else 80
golden = {
    "render": {name: render(messages) for name, messages in cases["render"].items()},
    "parse": [parse(text) for text in cases["parse"]],
    "schemas": [declare({"type": "object", "properties": {"p": random_schema(2)}}) for _ in range(count)],
}
(FIXTURES / "golden.json").write_text(json.dumps(golden, separators=(",", ":")) + "\n")
