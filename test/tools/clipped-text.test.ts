import fc from "fast-check";
import { expect, test } from "vitest";
import { ClippedText } from "../../tools/sandbox/clipped-text.ts";

test("however a text is appended, a view of its memory has its first and last five characters", () => {
  fc.assert(
    fc.property(fc.array(fc.string({ maxLength: 14 }), { maxLength: 6 }), (pieces) => {
      const clipped = new ClippedText(10);
      clipped.append("what an earlier call printed");
      clipped.clear();
      for (const piece of pieces) clipped.append(piece);
      const whole = pieces.join("");
      const cut = `${whole.slice(0, 5)}\n[... ${whole.length - 10} characters left out ...]\n${whole.slice(-5)}`;
      expect(String(new ClippedText(10, clipped.buffer))).toBe(whole.length <= 10 ? whole : cut);
    }),
  );
});
