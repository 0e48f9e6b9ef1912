// Finds text in the editor and brings it into view. A long payload is in parts, of which the text area has one.

import { field, fill, h } from './dom.js';
import { number } from './words.js';

/**
 * In any letter case, and whether or not the layout has put white space after a sign or a tag.
 * @param {string} wanted
 */
function patternOf(wanted) {
  const pieces = wanted.split(/(?<=[{[,:>])|(?=[}\]])/).map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return new RegExp(pieces.join('\\s*'), 'giu');
}

/**
 * Browsers do not scroll to a selection that a script makes. A copy that ends there tells how far down it is.
 * @param {HTMLTextAreaElement} area
 */
function reveal(area) {
  const copy = h('textarea.code.measure', { 'aria-hidden': 'true' });
  copy.style.width = `${area.clientWidth}px`;
  copy.value = area.value.slice(0, area.selectionEnd);
  area.after(copy);
  const depth = copy.scrollHeight;
  copy.remove();
  area.scrollTop = depth - area.clientHeight / 2;
  const onScreen = area.getBoundingClientRect().top + depth - area.scrollTop;
  if (onScreen < innerHeight / 8 || onScreen > innerHeight * 0.8) scrollBy(0, onScreen - innerHeight / 2);
}

/** @param {string[]} parts @param {HTMLTextAreaElement} area @param {(part: number) => void} show */
export function finder(parts, area, show) {
  /** @type {HTMLSelectElement} */
  const chooser = h(
    'select',
    { onchange: () => show(chooser.selectedIndex) },
    parts.map((_, at) => h('option', `${number(at + 1)} of ${number(parts.length)}`)),
  );
  const [wanted, result] = [h('input', { type: 'search' }), h('small', { role: 'status' })];
  wanted.onkeydown = (event) => {
    if (event.key !== 'Enter') return;
    event.preventDefault();
    find();
  };
  function find() {
    if (!wanted.value) return wanted.focus();
    const [whole, pattern, starts] = [parts.join(''), patternOf(wanted.value), [0]];
    for (const part of parts.slice(0, -1)) starts.push(starts[starts.length - 1] + part.length);
    pattern.lastIndex = starts[chooser.selectedIndex] + area.selectionEnd;
    // A miss sets the pattern back to the start.
    const match = pattern.exec(whole) ?? pattern.exec(whole);
    fill(result, !match && 'Not found');
    if (!match) return;
    const part = starts.findLastIndex((start) => start <= match.index);
    if (part !== chooser.selectedIndex) show(part);
    chooser.selectedIndex = part;
    const within = match.index - starts[part];
    area.setSelectionRange(within, within + match[0].length);
    area.focus({ preventScroll: true });
    reveal(area);
  }
  return h(
    'div.filters',
    parts.length > 1 && field('Part', chooser),
    field(parts.length > 1 ? 'Find in all parts' : 'Find', wanted),
    h('button', { type: 'button', onclick: find }, 'Find next'),
    result,
  );
}
