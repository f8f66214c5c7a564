from anthropic import Anthropic, beta_tool
from shared import MODE, MODEL, QUESTION, URL, read_file, report

client = Anthropic(base_url=URL, api_key="unused", max_retries=0)
runner = client.beta.messages.tool_runner(
    model=MODEL, max_tokens=1000, tools=[beta_tool(read_file)], messages=[{"role": "user", "content": QUESTION}]
)

counts = []
for message in runner:
    if MODE == "compaction" and message.stop_reason == "tool_use":
        runner.compact_before_next_turn()
    # Anthropic's totals leave out a compaction, so the rounds are added up.
    for usage in message.usage.iterations:
        cached = usage.cache_read_input_tokens
        counts.append((usage.input_tokens + cached, cached, usage.output_tokens))
report(message.content[-1].text, counts)
