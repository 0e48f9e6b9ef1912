// Removes all that is stored about a person, after a preview.

import { post } from './api.js';
import { ask, noteField } from './dialog.js';
import { field, h, isLimited, notify, operates, select } from './dom.js';
import { badge, count, messageLink, number } from './words.js';

/** @param {Answer<'post', '/erase'>} erasure */
const counted = ({ messages, tracking_entries: entries, texts }) =>
  `${count(messages, 'parked message')}, ${number(entries)} tracking ${entries === 1 ? 'entry' : 'entries'} and ${count(texts, 'other text')}`;

function erase() {
  /** Of the preview of what the form now says. @type {Maybe<string>} */
  let selection = null;
  let edits = 0;

  /** @type {import('./dialog.js').Perform} */
  async function perform({ by, value, note, open }, progress) {
    const [request, asked] = [{ [by]: value, note }, edits];
    if (selection) {
      const confirmed = { ...request, selection, open: Boolean(open) };
      const done = await post('/erase', confirmed);
      const left = done.open.length > 0 && ` Open messages that still hold it: ${number(done.open.length)}.`;
      return notify([`Erased ${counted(done)}.`, left, ` ${done.remains.join(' ')}`], true);
    }
    progress(h('p.muted', 'Looking through all that is stored…'));
    const found = await post('/erase', { ...request, dry_run: true }).finally(() => progress());
    if (asked !== edits) return { again: 'Preview' };
    selection = found.selection;
    const named = found.open.map(({ id, queue, status }) => h('li', messageLink(id), ` of ${queue} `, badge(status)));
    const undelivered = named.length > 0 && [
      h('p.caution', 'These have not been delivered:'),
      h('ul.sample', { tabindex: 0, 'aria-label': 'Open messages' }, named),
      h(
        'label.check',
        h('input', { type: 'checkbox', name: 'open' }),
        'Erase these too, so that they are never delivered',
      ),
    ];
    progress(
      h('div.stack', h('p', h('strong', `To be erased: ${counted(found)}.`), ' This cannot be undone.'), undelivered),
    );
    return { again: 'Erase' };
  }

  /** @param {string} changed @param {() => void} reset */
  function oninput(changed, reset) {
    if (['note', 'open'].includes(changed)) return;
    [selection, edits] = [null, edits + 1];
    reset();
  }
  /** @type {Choice[]} */
  const ways = [
    ['text', 'A text anywhere in a message'],
    ['search', 'A search value or key'],
  ];
  const body = [
    field('Find by', select('by', ways)),
    field(
      'Value',
      h('input', { name: 'value', required: true, autocomplete: 'off' }),
      'The audit trail does not keep it.',
    ),
    noteField(),
  ];
  ask({ title: 'Erase a person’s data', verb: 'Preview', danger: true, body, perform, oninput });
}

export const eraseButton = () => operates && !isLimited && h('button', { type: 'button', onclick: erase }, 'Erase…');
