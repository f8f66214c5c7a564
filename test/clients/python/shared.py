"""What the Python clients have in common. Each is started with the server's URL, and gets its question on stdin."""
import json
import sys
from pathlib import Path

MODEL = "gpt-oss-20b"
URL = sys.argv[1]
MODE = sys.argv[2]
QUESTION = sys.stdin.read()


def read_file(path: str) -> str:
    """Reads a text file."""
    return Path(path).read_text()


READ_FILE = {
    "name": "read_file",
    "description": read_file.__doc__,
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


def report(answer, counts):
    """`counts` has input, cached and output tokens for each request, as the client gives them."""
    totals = [sum(column) for column in zip(*counts)]
    print(json.dumps({"answer": answer, "usage": dict(zip(["input", "cached", "output"], totals))}))


def run_chat_loop(create):
    """The loop of OpenAI's guide to function calling, around a function that makes one request."""
    messages, counts = [{"role": "user", "content": QUESTION}], []
    while True:
        reply = create(messages=messages, tools=[{"type": "function", "function": READ_FILE}])
        usage, message = reply.usage, reply.choices[0].message
        counts.append((usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens))
        if not message.tool_calls:
            return report(message.content, counts)
        messages.append(message)
        for call in message.tool_calls:
            result = read_file(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
