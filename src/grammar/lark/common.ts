const INT: string = String.raw`\d+`;
const DECIMAL: string = String.raw`(\d+\.\d*|\.\d+)`;
const EXPONENT: string = String.raw`[eE][+-]?\d+`;
const FLOAT: string = `(${INT}${EXPONENT}|${DECIMAL}(${EXPONENT})?)`;

/** What `%import common.NAME` can name, as regular expressions. */
export const COMMON_TERMINALS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    DIGIT: String.raw`\d`,
    HEXDIGIT: "[0-9a-fA-F]",
    INT,
    SIGNED_INT: `[+-]?${INT}`,
    DECIMAL,
    FLOAT,
    SIGNED_FLOAT: `[+-]?${FLOAT}`,
    NUMBER: `${FLOAT}|${INT}`,
    SIGNED_NUMBER: `[+-]?(${FLOAT}|${INT})`,
    ESCAPED_STRING: String.raw`"([^"\\\n]|\\.)*"`,
    LCASE_LETTER: "[a-z]",
    UCASE_LETTER: "[A-Z]",
    LETTER: "[a-zA-Z]",
    WORD: "[a-zA-Z]+",
    CNAME: String.raw`[a-zA-Z_]\w*`,
    WS_INLINE: String.raw`[ \t]+`,
    WS: String.raw`[ \t\f\r\n]+`,
    CR: String.raw`\r`,
    LF: String.raw`\n`,
    NEWLINE: String.raw`(\r?\n)+`,
    SH_COMMENT: String.raw`#[^\n]*`,
    CPP_COMMENT: String.raw`//[^\n]*`,
    SQL_COMMENT: String.raw`--[^\n]*`,
    C_COMMENT: String.raw`/\*([^*]|\*+[^*/])*\*+/`,
  }),
);
