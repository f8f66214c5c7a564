from agents import Agent, Runner, function_tool, set_default_openai_client, set_tracing_disabled
from openai import AsyncOpenAI
from shared import MODEL, QUESTION, URL, read_file, report

set_tracing_disabled(True)
set_default_openai_client(AsyncOpenAI(base_url=f"{URL}/v1", api_key="unused", max_retries=0), use_for_tracing=False)
result = Runner.run_sync(Agent(name="Reader", model=MODEL, tools=[function_tool(read_file)]), QUESTION)
usage = result.context_wrapper.usage
report(result.final_output, [(usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens)])
