import { renderPieces } from "../../../harmony/render.ts";

export const renderPrompt = (messages, encoding) => encoding.encode(renderPieces(messages, encoding.controlIds));
