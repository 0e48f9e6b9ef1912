// The spreadsheet round trip: chosen fields as a file, and that file, once it has been edited, as a correction.

import { call, get } from './api.js';
import { confirm, timeOf, whenFields } from './bulk.js';
import { ask, attempt, noteField } from './dialog.js';
import { field, h, link, notify, select } from './dom.js';
import { matching, previewOf } from './preview.js';
import { count, cut, number } from './words.js';

const FIELDS_OFFERED = 200;

/** Excel expects semicolons where a comma is the decimal sign. */
const usualSeparator = () => ((1.5).toLocaleString().includes(',') ? 'semicolon' : 'comma');

/** The values of the oldest match, each with a box to tick. @param {Query} filter */
async function fieldChoices(filter) {
  const [example] = (await get('/parked', { ...filter, limit: 1 })).items;
  if (!example) return null;
  const { items } = await get(`/parked/${example.id}/fields`);
  return items.slice(0, FIELDS_OFFERED).map(({ path, value }) => {
    const box = h('input', { type: 'checkbox', value: path });
    return { box, row: h('li', h('label.check', box, h('code', path), ' ', h('span.muted', cut(value, 40)))) };
  });
}

/** @param {Query} filter */
export const exportFields = (filter) =>
  attempt(async () => {
    const choices = await fieldChoices(filter);
    if (!choices) return notify('No message matches, so there is nothing to export.');
    /** @type {import('./dialog.js').Perform} */
    const perform = async ({ others, separator }) => {
      const paths = [...choices.filter(({ box }) => box.checked).map(({ box }) => box.value), others?.trim()];
      const query = { ...filter, fields: paths.filter(Boolean).join(','), separator };
      if (!query.fields) throw new Error('Choose at least one field.');
      // A refusal belongs in the dialog, and not in a file.
      await call('GET', '/parked/fields.csv', { query: { ...query, limit: 1 } });
      h('a', { href: link('/api/v1/parked/fields.csv', query), download: '' }).click();
    };
    const separators = /** @type {Choice[]} */ ([
      ['comma', 'Comma'],
      ['semicolon', 'Semicolon'],
      ['tab', 'Tab'],
    ]);
    const body = [
      h(
        'p',
        'Each message gets a row. Change the values in a spreadsheet, save it as “CSV UTF-8”, and import it here.',
      ),
      matching(filter),
      choices.length > 0 &&
        h(
          'ul.sample',
          { 'aria-label': 'Fields of the oldest message' },
          choices.map(({ row }) => row),
        ),
      field('Other fields', h('input', { name: 'others', placeholder: '$.siteid, //SITEID', autocomplete: 'off' })),
      field('Separator', select('separator', separators, usualSeparator())),
    ];
    ask({ title: 'Export fields', verb: 'Export', wide: true, body, perform });
  });

/** What of the file is not written, and why. @param {NonNullable<BulkResult['sheet']>} sheet */
function findings({ unchanged, refused, refusals, respelt }) {
  const reasons = refusals.map(({ row, id, explanation }) =>
    h('li', h('strong', `Row ${row}`), id != null && `, message ${id}`, `: ${explanation}`),
  );
  return [
    unchanged > 0 && h('p', `${count(unchanged, 'row')} would change nothing.`),
    refused > 0 && [
      h('p.caution', `${count(refused, 'row')} refused. Nothing of such a row is written.`),
      h(
        'ul.sample',
        { tabindex: 0, 'aria-label': 'Refused rows' },
        reasons,
        refused > reasons.length && h('li.muted', `and ${number(refused - reasons.length)} more`),
      ),
    ],
    respelt.map(({ field: path, count: cells, row, stored, cell }) =>
      h(
        'p.caution',
        `Not written: ${count(cells, 'cell')} of `,
        h('code', path),
        ` with only another spelling, such as “${cell}” for “${stored}” in row ${row}.`,
      ),
    ),
  ];
}

export function importSpreadsheet() {
  const chooser = h('input', { type: 'file', name: 'file', accept: '.csv,.tsv,.txt', required: true });
  /** The preview of what the form now says. @type {BulkResult | null} */
  let shown = null;
  let edits = 0;

  /** @type {import('./dialog.js').Perform} */
  async function perform(values, progress) {
    if (shown) {
      const { selection } = shown;
      shown = null;
      const retry = values.when !== 'never';
      return confirm({ action: 'edit', selection, retry, at: timeOf(values), note: values.note }, progress);
    }
    const [file, asked] = [chooser.files?.[0], edits];
    const body = await file?.arrayBuffer().catch(() => {
      chooser.value = '';
      throw new Error('The file has been saved again since it was chosen. Choose it once more.');
    });
    progress(h('p.muted', 'Comparing the file with the messages…'));
    const query = { name: file?.name, as_typed: String('as_typed' in values) };
    /** @type {BulkResult} */
    const found = await (await call('POST', '/parked/import', { query, body }).finally(() => progress())).json();
    if (asked !== edits) return { again: 'Preview' };
    const total = h('p', h('strong', `${count(found.count, 'message')} would change.`));
    progress(h('div.stack', total, previewOf('edit', found), found.sheet && findings(found.sheet)));
    shown = found.count ? found : null;
    return { again: shown ? `Correct ${count(found.count, 'message')}` : 'Preview' };
  }

  /** @param {string} changed @param {() => void} reset */
  function oninput(changed, reset) {
    if (['note', 'when', 'at'].includes(changed)) return;
    [shown, edits] = [null, edits + 1];
    reset();
  }
  const body = [
    field('File', chooser, 'An export of fields, saved as “CSV UTF-8”.'),
    h(
      'label.check',
      h('input', { type: 'checkbox', name: 'as_typed' }),
      'Take every cell as typed, even a lost zero or a respelt date',
    ),
    whenFields('Then', [
      ['now', 'Retry them now'],
      ['at', 'Retry them at a time'],
      ['never', 'Do not retry them'],
    ]),
    noteField(),
  ];
  ask({ title: 'Import a spreadsheet', verb: 'Preview', wide: true, body, perform, oninput });
}
