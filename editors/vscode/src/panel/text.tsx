// People's and agents' text. It becomes text nodes, and never a link, an image or a tag of its own.
import MarkdownIt, { type Token } from "markdown-it";
import { h, type ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

const INVISIBLE = /((?![\t\n ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
const REORDERING = /(\p{Bidi_Control})/u;
// eslint-disable-next-line no-control-regex
const COLOUR = /\x1b\[[0-9;]*m/g;
const LONGEST_PROSE = 50_000;

const RULES = [
  "backticks",
  "blockquote",
  "emphasis",
  "fence",
  "heading",
  "list",
  "newline",
  "table",
];
const markdown = new MarkdownIt("zero").enable(RULES);

/** For commands, paths and hosts: what cannot be seen is spelled out. */
export function Exact({ text }: { text: string }) {
  // A long path breaks after a slash, rather than inside a name.
  return <>{text.split(/(?<=\/)/).map((part) => [spelled(part, INVISIBLE), <wbr />])}</>;
}

export function Plain({ text }: { text: string }) {
  return <span class="verbatim">{spelled(text.replace(COLOUR, ""), REORDERING)}</span>;
}

/** An agent's Markdown: lists, tables, code and emphasis. */
export function Prose({ text }: { text: string }) {
  const content = useMemo(
    () => (text.length > LONGEST_PROSE ? <Plain text={text} /> : nodes(markdown.parse(text, {}))),
    [text],
  );
  return text ? <div class="prose">{content}</div> : null;
}

function spelled(text: string, pattern: RegExp): ComponentChildren {
  return text.split(pattern).map((part, index) => {
    const number = part.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    return index % 2 ? <mark>U+{number}</mark> : part;
  });
}

/** Takes tokens off the list, up to the one that closes the present element. */
function nodes(tokens: Token[]): ComponentChildren[] {
  const found = [];
  for (let token = tokens.shift(); token && token.nesting >= 0; token = tokens.shift()) {
    found.push(token.nesting ? element(token, nodes(tokens)) : leaf(token));
  }
  return found;
}

function element(token: Token, children: ComponentChildren[]): ComponentChildren {
  // `__init__.py` is a file name, and not bold text.
  if (token.markup.startsWith("_")) return [token.markup, children, token.markup];
  if (token.hidden) return children;
  if (token.tag === "ol") return <ol start={Number(token.attrGet("start") ?? 1)}>{children}</ol>;
  return h(token.type === "heading_open" ? "h4" : token.tag, null, children);
}

function leaf({ type, content, children }: Token): ComponentChildren {
  if (children) return nodes(children);
  if (type.endsWith("break")) return <br />;
  const text = spelled(content, REORDERING);
  return type === "fence" ? <pre>{text}</pre> : type === "code_inline" ? <code>{text}</code> : text;
}
