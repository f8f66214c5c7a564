import { layOutPrompt } from "../../harmony/render.ts";

export const renderPrompt = (messages, encoding) => encoding.encode(layOutPrompt(messages, encoding.controlIds));
