/** One line for each output item. */
export const itemsOf = (response) =>
  response.output.map((item) => {
    const status = item.status === "completed" ? "" : ` (${item.status})`;
    if (item.type === "function_call") return `${item.name}${status}: ${item.arguments}`;
    if (item.type === "custom_tool_call") return `${item.name}${status}: ${item.input}`;
    if (item.type === "code_interpreter_call") return `python${status}: ${item.code} -> ${item.outputs?.[0].logs}`;
    return `${item.phase ?? item.type}${status}: ${item.content[0].text}`;
  });
