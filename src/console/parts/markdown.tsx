/** Markdown as elements. No text ever becomes markup, and nothing is fetched: a picture is shown as a link. */
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import type { ComponentChildren, JSX } from "preact";
import { useMemo } from "preact/hooks";
import { isLiteral } from "../../markdown-marks.ts";

/** Longer text is shown as it is, since parsing it would hold up the page. */
const MAX_CHARACTERS: number = 100_000;

export function Markdown({ text }: { text: string }): JSX.Element {
  const content = useMemo(() => renderText(text), [text]);
  return <div class="markdown">{content}</div>;
}

function renderText(text: string): ComponentChildren {
  const asItIs = <p class="plain">{text}</p>;
  try {
    return text.length > MAX_CHARACTERS ? asItIs : renderTokens(Lexer.lex(text, { gfm: true, breaks: true }));
  } catch {
    // Thousands of nested quotes overflow the parser's stack.
    return asItIs;
  }
}

export const OutsideLink = ({ url, children }: { url: string; children: ComponentChildren }): JSX.Element =>
  /^https?:\/\//i.test(url) ? (
    <a href={url} title={url} target="_blank" rel="noreferrer">
      {children}
    </a>
  ) : (
    <span>{children}</span>
  );

const renderTokens = (tokens: readonly Token[]): ComponentChildren =>
  tokens.map((token, index) => (isLiteral(tokens, index) ? token.raw : renderToken(token as MarkedToken)));

function renderToken(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "paragraph":
      return <p>{renderTokens(token.tokens)}</p>;
    case "heading":
      return <h3>{renderTokens(token.tokens)}</h3>;
    case "blockquote":
      return <blockquote>{renderTokens(token.tokens)}</blockquote>;
    case "strong":
    case "em":
    case "del":
      return <token.type>{renderTokens(token.tokens)}</token.type>;
    case "code":
      return <pre>{token.text}</pre>;
    case "codespan":
      return <code>{token.text}</code>;
    case "br":
    case "hr":
      return <token.type />;
    case "link":
      return <OutsideLink url={token.href}>{renderTokens(token.tokens)}</OutsideLink>;
    case "image":
      return <OutsideLink url={token.href}>{token.text || token.href}</OutsideLink>;
    case "list": {
      const items = renderTokens(token.items);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "list_item":
      return <li>{renderTokens(token.tokens)}</li>;
    case "table":
      return renderTable(token);
    case "text":
      return token.tokens ? renderTokens(token.tokens) : token.text;
    case "html":
      return token.block ? <p class="plain">{token.raw}</p> : token.raw;
    default:
      return token.raw;
  }
}

function renderTable({ header, rows, raw }: Tokens.Table): JSX.Element {
  // The lexer drops the cells that a row has beyond its head.
  const [headBars = 0, ...rowBars] = raw.split("\n").map((line) => line.split(/(?<!\\)\|/).length);
  if (rowBars.some((bars) => bars > headBars)) return <pre>{raw}</pre>;
  const renderRow = (cells: readonly Tokens.TableCell[]): JSX.Element => (
    <tr>
      {cells.map(({ header, tokens }) => (header ? <th>{renderTokens(tokens)}</th> : <td>{renderTokens(tokens)}</td>))}
    </tr>
  );
  return (
    <table>
      <thead>{renderRow(header)}</thead>
      <tbody>{rows.map(renderRow)}</tbody>
    </table>
  );
}
