import { answers, PYTHON, runsPython, serveScript } from "./scripted.ts";

/** The real server around a python tool that outlives it. `run(code)` is a request in which the model runs that code. */
export async function servePython(tool, options) {
  const script = ["", answers("Done.")];
  const python = { open: (given) => tool.open(given), close: async () => {} };
  const served = await serveScript(script, { tools: { python }, ...options });
  async function run(code, { container, ...body } = {}, call = undefined) {
    script[0] = runsPython(code);
    const response = await served.ask({ tools: [container ? { ...PYTHON, container } : PYTHON], ...body }, call);
    const [item] = response.output;
    return { id: response.id, output: response.output, item, printed: item.outputs[0].logs };
  }
  return { ...served, run };
}
