// Shows an auditor that messages arrived: a period as a file, and what became of each number on a list.

import { call, get } from './api.js';
import { ask } from './dialog.js';
import { field, h, link, select, table } from './dom.js';
import { badge, count, fromLocal, messageLink, number, stamp, toLocal } from './words.js';

const ROWS_SHOWN = 200;

/** @param {Query} [given] */
export const periodFields = (given = {}) =>
  [
    ['since', 'From'],
    ['until', 'Before'],
  ].map(([name, label]) =>
    field(
      label,
      h('input', { name, type: 'datetime-local', step: 1, value: given[name] && toLocal(String(given[name])) }),
    ),
  );

/** @param {Values} values */
export const periodOf = ({ since, until }) => ({ since: since && fromLocal(since), until: until && fromLocal(until) });

/** @param {string[]} gaps */
const gapList = (gaps) =>
  gaps.length > 0 &&
  h(
    'ul.plain.caution',
    { 'aria-label': 'What may be missing' },
    gaps.map((gap) => h('li', gap)),
  );

export function exportPeriod() {
  /** @type {import('./dialog.js').Perform} */
  async function perform({ format, ...values }, progress) {
    const { items: gaps } = await get('/tracking/gaps', periodOf(values));
    const href = link(`/api/v1/tracking/export.${format}`, { ...values, ...periodOf(values) });
    h('a', { href, download: '' }).click();
    if (!gaps.length) return;
    progress(h('div.stack', h('p', 'The download has started. Mind what it may lack:'), gapList(gaps)));
    return { again: 'Export again' };
  }
  /** @type {Choice[]} */
  const statuses = [
    ['', 'All'],
    ['delivered', 'Delivered'],
    ['parked', 'Parked'],
    ['deleted', 'Deleted'],
    ['skipped', 'Skipped'],
  ];
  const body = [
    h('p', 'Each message that Siding read in the period gets a row, with its receipt and the hash of what was sent.'),
    periodFields(),
    field('System', h('input', { name: 'system', autocomplete: 'off' })),
    field('Interface', h('input', { name: 'interface', autocomplete: 'off' })),
    field('Status', select('status', statuses)),
    field(
      'Format',
      select('format', [
        ['csv', 'CSV'],
        ['jsonl', 'JSON lines'],
      ]),
    ),
  ];
  ask({ title: 'Export a period', verb: 'Export', body, perform });
}

/** @param {string} status */
const worded = (status) => status.replace('_', ' ');

/** What needs a look comes first. @param {Reconciliation} found */
function findings({ items, counts, headings, gaps }) {
  const rows = items.toSorted((a, b) => Number(a.status === 'delivered') - Number(b.status === 'delivered'));
  /** @type {Column<Reconciliation['items'][number]>[]} */
  const columns = [
    ['Number', (item) => item.value, 'first'],
    ['Status', (item) => [badge(worded(item.status)), item.by && h('small', `by ${item.by}`)]],
    ['When', (item) => item.at && stamp(item.at)],
    ['Receipt', (item) => item.receipt],
    [
      'Note',
      (item) => [item.status === 'parked' && item.parked_id && messageLink(item.parked_id), ' ', item.note],
      'wide',
    ],
  ];
  return [
    h(
      'p',
      h(
        'strong',
        Object.entries(counts)
          .map(([status, many]) => `${number(many)} ${worded(status)}`)
          .join(', '),
      ),
    ),
    headings.length > 0 && h('p.muted', `Taken for headings: ${headings.join('; ')}`),
    gapList(gaps),
    table(columns, rows.slice(0, ROWS_SHOWN)),
    rows.length > ROWS_SHOWN && h('p.muted', `The download has ${count(rows.length - ROWS_SHOWN, 'more row')}.`),
  ];
}

export function reconcile() {
  const chooser = h('input', { type: 'file', name: 'file', accept: '.csv,.tsv,.txt', required: true });
  let isShown = false;

  /** @type {import('./dialog.js').Perform} */
  async function perform(values, progress) {
    const body = await chooser.files?.[0]?.arrayBuffer().catch(() => {
      chooser.value = '';
      throw new Error('The file has been saved again since it was chosen. Choose it once more.');
    });
    const [query, accept] = [{ column: values.column, ...periodOf(values) }, isShown ? 'text/csv' : 'application/json'];
    const response = await call('POST', '/tracking/reconcile', { query, body, headers: { accept } });
    if (isShown) h('a', { href: URL.createObjectURL(await response.blob()), download: 'reconciled.csv' }).click();
    else progress(h('div.stack', findings(await response.json())));
    isShown = true;
    return { again: 'Download as CSV' };
  }

  /** @param {string} _changed @param {() => void} reset */
  function oninput(_changed, reset) {
    isShown = false;
    reset();
  }
  const body = [
    field('File', chooser, 'One number in each row, saved as “CSV UTF-8”.'),
    field(
      'Column (optional)',
      h('input', { name: 'column', autocomplete: 'off' }),
      'Its heading, if the file has several.',
    ),
    periodFields(),
  ];
  ask({ title: 'Reconcile a list', verb: 'Reconcile', wide: true, body, perform, oninput });
}
