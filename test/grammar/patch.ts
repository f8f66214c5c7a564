/** A grammar for the patches that Codex's apply_patch tool takes, with each Lark construct that Codex's own uses. */
export const PATCH = `
start: "*** Begin Patch" LF file+ "*** End Patch" LF?

file: "*** Add File: " words ("+" rest)+ -> created
  | "*** Delete File: " words
  | "*** Update File: " words ("*** Move to: " words)? diff?
diff: ("@@" LF | "@@ " words | ("+" | "-" | " ") rest)+ ("*** End of File" LF)?
words: /(.+)/ LF
rest: /(.*)/ LF

%import common.LF
`;

export const EDIT = `*** Begin Patch
*** Add File: notes/café.md
+# Notes
+
*** Update File: src/total.py
*** Move to: src/sums.py
@@ def total(prices):
     """Adds up the prices, in €."""
-    return sum(prices)
+    return sum(price for price in prices if price is not None)
*** End of File
*** Delete File: old.txt
*** End Patch
`;
