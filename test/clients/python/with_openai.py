import json
from functools import partial

from openai import OpenAI
from shared import MODE, MODEL, QUESTION, READ_FILE, URL, read_file, report, run_chat_loop

client = OpenAI(base_url=f"{URL}/v1", api_key="unused", max_retries=0)


def run_responses_loop():
    items, counts = [{"role": "user", "content": QUESTION}], []
    while True:
        with client.responses.stream(model=MODEL, input=items, tools=[{"type": "function", **READ_FILE}]) as stream:
            reply = stream.get_final_response()
        usage = reply.usage
        counts.append((usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens))
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return report(reply.output_text, counts)
        items += reply.output
        for call in calls:
            output = read_file(**json.loads(call.arguments))
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})


if MODE == "chat":
    run_chat_loop(partial(client.chat.completions.create, model=MODEL))
else:
    run_responses_loop()
