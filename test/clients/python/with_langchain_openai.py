from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from shared import MODE, MODEL, QUESTION, URL, read_file, report

reader = tool(read_file)
model = ChatOpenAI(
    model=MODEL, base_url=f"{URL}/v1", api_key="unused", max_retries=0, use_responses_api=MODE == "responses"
).bind_tools([reader])

messages, counts = [HumanMessage(QUESTION)], []
while True:
    reply = model.invoke(messages)
    usage = reply.usage_metadata
    counts.append((usage["input_tokens"], usage["input_token_details"]["cache_read"], usage["output_tokens"]))
    if not reply.tool_calls:
        break
    messages += [reply, *(reader.invoke(call) for call in reply.tool_calls)]
report(reply.text, counts)
