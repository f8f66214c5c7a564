from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from shared import MODE, MODEL, QUESTION, URL, read_file, report

Model = OpenAIChatModel if MODE == "chat" else OpenAIResponsesModel
model = Model(MODEL, provider=OpenAIProvider(base_url=f"{URL}/v1", api_key="unused"))
result = Agent(model, tools=[read_file]).run_sync(QUESTION)
usage = result.usage
report(result.output, [(usage.input_tokens, usage.cache_read_tokens, usage.output_tokens)])
