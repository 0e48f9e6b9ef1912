// Checks and lays out JSON and XML. Both work on the text's own tokens, so a long number is never rounded.

const DEEPEST_INDENT = 40;
/** By their first character. @type {Record<string, 'JSON' | 'XML'>} */
const KINDS = { '{': 'JSON', '[': 'JSON', '<': 'XML' };
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"?|[{}[\],:]|[^\s"{}[\],:]+/g;
export const XML_TOKEN =
  /<!--[\s\S]*?(?:-->|$)|<!\[CDATA\[[\s\S]*?(?:\]\]>|$)|<\?[\s\S]*?(?:\?>|$)|<!DOCTYPE[^[>]*(?:\[[\s\S]*?\]\s*)?>|<(?:[^<>"']|"[^"<]*"|'[^'<]*')*>?|[^<]+/g;
const XML_TAG = /^<(\/?)([^\s/<>=!?"'&]+)((?:\s+[^\s/<>="'&]+\s*=\s*(?:"[^"]*"|'[^']*'))*)\s*(\/?)>$/;
const BARE_AMPERSAND = /&(?![\w.:-]+;|#\d+;|#x[0-9a-fA-F]+;)/;

/** @param {string} text @returns {'JSON' | 'XML' | undefined} */
export const kindOf = (text) => KINDS[/\S/.exec(text)?.[0] ?? ''];

/**
 * What is wrong with `text` as JSON or XML, or null.
 * @param {string} kind
 * @param {string} text
 * @returns {string | null}
 */
export function check(kind, text) {
  if (kind === 'XML') return checkXml(text);
  try {
    JSON.parse(text);
    return null;
  } catch (error) {
    return error.message;
  }
}

/**
 * The browser's own XML parser counts as a way of making markup, which the content policy forbids.
 * @param {string} text
 */
function checkXml(text) {
  /** @type {string[]} */
  const open = [];
  let roots = 0;
  for (const { 0: token, index } of text.matchAll(XML_TOKEN)) {
    /** @param {string} what */
    const fault = (what) => `Line ${text.slice(0, index).split('\n').length}: ${what}`;
    if (/^<[!?]/.test(token)) {
      if (!/^<!--[\s\S]*-->$|^<!\[CDATA\[[\s\S]*\]\]>$|^<\?[\s\S]*\?>$|^<!DOCTYPE[\s\S]*>$/.test(token))
        return fault('a comment or declaration is not closed');
      continue;
    }
    if (BARE_AMPERSAND.test(token)) return fault('write & as &amp;');
    if (token[0] !== '<') {
      if (!open.length && token.trim()) return fault('there is text outside the root element');
      continue;
    }
    const [, closes, name, attributes, isEmpty] = XML_TAG.exec(token) ?? [];
    if (!name || (closes && (attributes || isEmpty)))
      return fault('a tag is malformed; check its quotes, and write < in text as &lt;');
    const names = [...attributes.matchAll(/([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')/g)].map((match) => match[1]);
    if (new Set(names).size < names.length) return fault(`<${name}> has an attribute twice`);
    if (closes && open.at(-1) !== name)
      return fault(`</${name}> ${open.length ? `should be </${open.at(-1)}>` : 'closes nothing'}`);
    if (!open.length && ++roots > 1) return fault('there is a second root element');
    if (closes) open.pop();
    else if (!isEmpty) open.push(name);
  }
  return open.length ? `<${open.at(-1)}> is never closed` : roots ? null : 'There is no element';
}

/** @param {number} depth */
const newline = (depth) => ['', `\n${'  '.repeat(Math.max(0, Math.min(depth, DEEPEST_INDENT)))}`];

/**
 * `[class, text]` pairs that spell `text` with indentation. It may be cut short.
 * @param {string} kind
 * @param {string} text
 */
export function layOut(kind, text) {
  const tokens = [...(text.match(kind === 'XML' ? XML_TOKEN : JSON_TOKEN) ?? [])];
  return layOutTokens(
    kind,
    tokens.filter((token) => token.trim()),
  );
}

/** @param {string} kind @param {string[]} tokens */
export const layOutTokens = (kind, tokens) => (kind === 'XML' ? layOutXml(tokens) : layOutJson(tokens));

/** @param {string} token */
const opens = (token) => token === '{' || token === '[';
/** @param {string} token */
const closes = (token) => token === '}' || token === ']';

/** @param {string[]} tokens */
function* layOutJson(tokens) {
  let depth = 0;
  for (const [at, token] of tokens.entries()) {
    if (closes(token) && !opens(tokens[at - 1])) yield newline(--depth);
    if (token[0] === '"') yield [tokens[at + 1] === ':' ? 'name' : 'string', token];
    else yield [/^[{}[\],:]$/.test(token) ? '' : 'literal', token === ':' ? ': ' : token];
    // A comma is missing between two values.
    if (!/^[{[,:]$/.test(token) && !/^[}\],:]$/.test(tokens[at + 1] ?? ',')) yield ['', ' '];
    if (token === ',') yield newline(depth);
    if (opens(token) && !closes(tokens[at + 1])) yield newline(++depth);
  }
}

/** @param {string[]} tokens */
function* layOutXml(tokens) {
  let [depth, previous] = [0, ''];
  for (const token of tokens) {
    const role = /^<!\[CDATA|^[^<]/.test(token)
      ? 'text'
      : token.startsWith('</')
        ? 'close'
        : /^<[!?]|\/>$/.test(token)
          ? 'whole'
          : 'open';
    if (role === 'close') depth--;
    const staysOnLine =
      !previous || role === 'text' || previous === 'text' || (role === 'close' && previous === 'open');
    if (!staysOnLine) yield newline(depth);
    yield [role === 'text' ? '' : 'name', token];
    if (role === 'open') depth++;
    previous = role;
  }
}
