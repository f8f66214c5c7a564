import { styleText } from "node:util";

/** See no-color.org. */
const hasColour = (): boolean => process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";

export const styled = (style: "dim" | "bold" | "cyan", text: string): string =>
  hasColour() ? styleText(style, text, { validateStream: false }) : text;

/** What a model or its code prints must not drive the terminal, so control characters are shown as symbols. */
export const inert = (text: string): string =>
  text.replaceAll("\r", "").replace(/(?![\n\t])\p{Cc}/gu, (control) => {
    const code = control.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : "\ufffd";
  });
