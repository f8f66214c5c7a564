from functools import partial

import litellm
from shared import MODE, MODEL, QUESTION, URL, report, run_chat_loop

litellm.telemetry = False
litellm.suppress_debug_info = True
SERVER = {"model": f"openai/{MODEL}", "api_base": f"{URL}/v1", "api_key": "unused"}

if MODE == "chat":
    run_chat_loop(partial(litellm.completion, **SERVER))
else:
    # LiteLLM itself stands in for the model with the larger context.
    larger = {**SERVER, "mock_response": "The larger model answered."}
    router = litellm.Router(
        model_list=[{"model_name": "small", "litellm_params": SERVER}, {"model_name": "large", "litellm_params": larger}],
        context_window_fallbacks=[{"small": ["large"]}],
        num_retries=0,
    )
    reply = router.completion(model="small", messages=[{"role": "user", "content": QUESTION}])
    report(reply.choices[0].message.content, [])
