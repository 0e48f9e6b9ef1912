// Shows a payload laid out, as it is, or in hex, and shows what an edit changes. Both draw a bounded amount.

import { decode, toHex, withPlainLineEnds } from './bytes.js';
import { changes, commonEnds } from './diff.js';
import { empty, facts, fill, h } from './dom.js';
import { kindOf, layOut } from './syntax.js';
import { count, cut, size } from './words.js';

const SHOWN = 64 * 1024;
const HEX_SHOWN = 16 * 1024;
const CHANGES_SHOWN = 50;
const LINES_SHOWN = 20;
const CONTEXT = 60;

/**
 * Control and direction characters would be invisible, or would reorder what is around them.
 * @param {string} text
 */
const visible = (text) =>
  text.replace(
    /[\0-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069]/g,
    (hidden) => `\\u${hidden.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** Two characters that Unicode keeps for a program's own use. */
const [OPEN, CLOSE] = ['\ufdd0', '\ufdd1'];

/**
 * `draw` gets the text with `fields` between OPEN and CLOSE, which become marks in what it makes of that.
 * @param {string} text
 * @param {Field[]} fields
 * @param {(text: string) => Iterable<string[]>} draw `[class, text]` pairs
 */
function withMarks(text, fields, draw) {
  const isPlain = !text.includes(OPEN) && !text.includes(CLOSE);
  const marked = fields.filter(({ end }) => isPlain && end <= text.length).sort((a, b) => b.start - a.start);
  for (const { start, end } of marked)
    text = text.slice(0, start) + OPEN + text.slice(start, end) + CLOSE + text.slice(end);
  let isMarked = false;
  return [...draw(text)].flatMap(([style, piece]) =>
    (marked.length ? piece.split(/([\ufdd0\ufdd1])/) : [piece]).flatMap((part) => {
      if (marked.length && (part === OPEN || part === CLOSE)) isMarked = part === OPEN;
      else if (part) return [isMarked || style ? h(isMarked ? 'mark' : `span.${style}`, visible(part)) : visible(part)];
      return [];
    }),
  );
}

/** @param {Bytes | null} bytes @param {Field[]} [faulty] The fields to mark. */
export function payloadView(bytes, faulty = []) {
  if (!bytes) return empty('No payload', 'This message is a tombstone: its value is null.');
  if (!bytes.length) return empty('The payload is empty');
  const decoded = decode(bytes);
  const [start, kind] = [decoded?.text.slice(0, SHOWN) ?? '', decoded && kindOf(decoded.text)];
  /** @type {Maybe<[name: string, draw: () => string | (Node | string)[]]>[]} */
  const offered = [
    kind && ['Formatted', () => withMarks(start, faulty, (text) => layOut(kind, text))],
    decoded && ['As it is', () => withMarks(start, faulty, (text) => [['', text]])],
    ['Hex', () => toHex(bytes.subarray(0, HEX_SHOWN), true)],
  ];
  const views = offered.filter((view) => view != null);
  const [code, rest] = [h('pre.code', { tabindex: 0 }), h('span')];
  const isLonger = { hex: bytes.length > HEX_SHOWN, text: start !== decoded?.text };
  const switches = views.map(([name, draw]) => h('button', { type: 'button', onclick: () => show(name, draw) }, name));
  /** @param {string} name @param {() => string | (Node | string)[]} draw */
  function show(name, draw) {
    for (const button of switches) button.ariaPressed = String(button.textContent === name);
    code.classList.toggle('hex', name === 'Hex');
    // An array, since a long payload has more pieces than a call may have arguments.
    code.replaceChildren();
    for (const piece of [draw()].flat()) code.append(piece);
    const isCut = isLonger[name === 'Hex' ? 'hex' : 'text'];
    fill(rest, isCut && ' · only the start is shown');
  }
  show(...views[0]);
  const about = [kind ?? (decoded ? 'Text' : 'Binary'), decoded?.encoding.toUpperCase(), size(bytes.length)]
    .filter(Boolean)
    .join(' · ');
  return h('div', h('div.toolbar', h('div.switch', switches), h('small', about, rest)), code);
}

/** @param {HeaderText[]} headers */
export const headerList = (headers) =>
  facts(
    headers.slice(0, 200).map(({ name, value, value_base64: base64 }) => {
      const text = base64 ? `${base64} (base64)` : value;
      return [
        visible(cut(name, 200)),
        text ? visible(cut(text, 2000)) : h('span.muted', text === '' ? 'empty' : 'null'),
      ];
    }),
  );

/**
 * One line of a change. Against its `other` version, only the part that differs is marked, with a little around it.
 * @param {string} sign
 * @param {number} number
 * @param {string} text
 * @param {string} [other]
 */
function line(sign, number, text, other) {
  const [start, end] = other === undefined ? [0, 0] : commonEnds(text, other);
  const lead = (start > CONTEXT ? '…' : '') + text.slice(Math.max(0, start - CONTEXT), start);
  const marked = end > start && h('mark', visible(cut(text.slice(start, end), 2000)));
  const content = h(sign === '+' ? 'ins' : 'del', visible(lead), marked, visible(cut(text.slice(end), 4 * CONTEXT)));
  return h('div', { class: sign === '+' ? 'added' : 'removed' }, h('span', `${number} ${sign}`), content);
}

/** @param {string} original @param {string} edited */
export function difference(original, edited) {
  const [before, after] = [original, edited].map((text) => withPlainLineEnds(text).split('\n'));
  const found = changes(before, after);
  if (!found.length)
    return h(
      'p.muted',
      original === edited ? 'Nothing differs from the original.' : 'Only line ends differ from the original.',
    );
  /** @param {import('./diff.js').Change} change */
  const lines = ({ from, to, removed, added }) => {
    const [gone, come] = [before.slice(from, from + removed), after.slice(to, to + added)];
    /** @param {string} sign @param {number} first @param {string[]} own @param {string[]} others */
    const side = (sign, first, own, others) => [
      own
        .slice(0, LINES_SHOWN)
        .map((text, at) => line(sign, first + at + 1, text, removed === added ? others[at] : undefined)),
      own.length > LINES_SHOWN && h('p.muted', `and ${count(own.length - LINES_SHOWN, 'more line')}`),
    ];
    return [side('−', from, gone, come), side('+', to, come, gone)];
  };
  const rest =
    found.length > CHANGES_SHOWN && h('p.muted', `and ${count(found.length - CHANGES_SHOWN, 'more change')}`);
  return h('div.difference', found.slice(0, CHANGES_SHOWN).map(lines), rest);
}

/**
 * Two payloads as text if both are text, and otherwise as hex.
 * @param {Maybe<Bytes>} original
 * @param {Maybe<Bytes>} edited
 * @returns {[string, string]}
 */
export function comparable(original, edited) {
  const payloads = [original, edited].map((bytes) => bytes ?? new Uint8Array());
  const [before, after] = payloads.map(decode);
  return before && after ? [before.text, after.text] : [toHex(payloads[0]), toHex(payloads[1])];
}
