// Lays out JSON or XML that is written on one line, and puts an edit of that layout back on the line. The layout is
// only white space between tokens, so the tokens that stay get back the very space that they had.

import { changes } from './diff.js';
import { layOutTokens, XML_TOKEN } from './syntax.js';

/** A string that is not closed ends with its line, and only JSON's own white space parts tokens. */
const JSON_TOKEN = /"[^"\\\r\n]*(?:\\[^\r\n]?[^"\\\r\n]*)*"?|[{}[\],:]|[^ \t\r\n"{}[\],:]+/g;
const CLOSED_STRING = /^"[^"\\]*(?:\\[\s\S][^"\\]*)*"$/;
const XML_LAYOUT = /^[ \t]*[\r\n][ \t\r\n]*$/;
/** In characters. Beyond these, each pause in typing would take the browser seconds. */
const [LINE_LIMIT, LAYOUT_LIMIT] = [2_000_000, 10_000_000];

/**
 * Each token has a gap before it, and one more gap ends the text.
 * @param {string} kind
 * @param {string} text
 */
export function tokenize(kind, text) {
  /** @type {[string[], string[]]} */
  const [tokens, gaps] = [[], []];
  let end = 0;
  for (const { 0: token, index } of text.matchAll(kind === 'XML' ? XML_TOKEN : JSON_TOKEN)) {
    if (kind === 'XML' && XML_LAYOUT.test(token)) continue;
    gaps.push(text.slice(end, index));
    tokens.push(token);
    end = index + token.length;
  }
  gaps.push(text.slice(end));
  return { tokens, gaps };
}

/** @param {string} token */
const isPunctuation = (token) => token.length === 1 && '{}[],:'.includes(token);

/**
 * Gaps of one sort are alike in a payload: after a comma, say, or after XML's declaration.
 * @param {string} kind
 * @param {string} before
 * @param {string} after
 */
function sortOfGap(kind, before, after) {
  if (kind === 'XML') return before.startsWith('<?xml ') ? 'declaration' : '';
  return [before, after].map((token) => (isPunctuation(token) ? token : ' ')).join('');
}

/**
 * Closing such a gap would make `12` of `1 2`, or lengthen a string that is not closed.
 * @param {string} before
 * @param {string} after
 */
const partsValues = (before, after) =>
  before[0] === '"' ? !CLOSED_STRING.test(before) : !isPunctuation(before) && !isPunctuation(after) && after[0] !== '"';

/**
 * For each of `after`, its place in `before` if it stayed or took the place of one other.
 * @param {string[]} before
 * @param {string[]} after
 */
function origins(before, after) {
  const places = new Float64Array(after.length).fill(Number.NaN);
  let [old, at] = [0, 0];
  for (const { to, removed, added } of [...changes(before, after), { to: after.length, removed: 0, added: 0 }]) {
    while (at < to + (removed === added ? added : 0)) places[at++] = old++;
    if (removed !== added) [old, at] = [old + removed, at + added];
  }
  return places;
}

/**
 * `text` laid out, and the way back for an edit of that. Null unless it is on one line, XML's declaration apart.
 * @param {string} kind
 * @param {string} text
 * @returns {{ shown: string, restore: (edited: string) => string } | null}
 */
export function spread(kind, text) {
  if (text.length > LINE_LIMIT || /[\r\n]/.test(text.replace(/^<\?xml [^>\r\n]*>/, '').trim())) return null;
  const { tokens, gaps } = tokenize(kind, text);
  let shown = '';
  for (const [, piece] of layOutTokens(kind, tokens)) {
    shown += piece;
    if (shown.length > LAYOUT_LIMIT) return null;
  }
  // Broken syntax may read differently once it is laid out.
  const again = tokenize(kind, shown).tokens;
  if (!shown.includes('\n') || again.length !== tokens.length || again.some((token, at) => token !== tokens[at]))
    return null;

  /** @type {Map<string, string>} */
  const usual = new Map();
  for (let at = tokens.length - 1; at > 0; at--) {
    const sort = sortOfGap(kind, tokens[at - 1], tokens[at]);
    usual.set(sort, gaps[at]);
    if (sort[0] === ',' || sort[0] === ':') usual.set(sort[0], gaps[at]);
  }

  /** @param {string} edited */
  function restore(edited) {
    const now = tokenize(kind, edited);
    const places = origins(tokens, now.tokens);
    /** @param {string} token @param {number} at */
    function gapBefore(token, at) {
      const before = now.tokens[at - 1];
      const stays = places[at] === places[at - 1] + 1;
      const isUntouched = stays && token === tokens[places[at]] && before === tokens[places[at - 1]];
      if (kind === 'JSON' && !isUntouched && partsValues(before, token)) return now.gaps[at];
      if (stays) return gaps[places[at]];
      const sort = sortOfGap(kind, before, token);
      return usual.get(sort) ?? usual.get(sort[0]) ?? '';
    }
    return now.tokens.map((token, at) => (at ? gapBefore(token, at) : gaps[0]) + token).join('') + gaps.at(-1);
  }
  return { shown, restore };
}
