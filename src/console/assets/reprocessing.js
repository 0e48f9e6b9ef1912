// Parked messages: their errors by cause, and the list. The filter is the page's query, in the API's own names.

import { button } from './actions.js';
import { get, list } from './api.js';
import { ACTIONS, actOnAll, assign, leaveNote, named } from './bulk.js';
import { correct, draftsFor } from './correct.js';
import {
  card,
  empty,
  field,
  fill,
  filters,
  h,
  heading,
  link,
  live,
  main,
  operates,
  pager,
  patch,
  query,
  reads,
  select,
  table,
} from './dom.js';
import { groupList } from './groups.js';
import { keyOf, marksOf } from './preview.js';
import { ruleList } from './rules.js';
import { exportFields, importSpreadsheet } from './spreadsheet.js';
import { badge, capital, count, cut, fromLocal, messageLink, number, relative, toLocal } from './words.js';

const PAGE = 50;
const TRIAL = 5;
/** @type {Choice[]} */
const STATUSES = [
  ['', 'Open'],
  ['hold', 'On hold'],
  ['retry', 'Retrying'],
  ['waiting', 'Waiting'],
  ['delivered', 'Delivered'],
  ['deleted', 'Deleted'],
  ['all', 'All'],
];
const MORE = {
  key: 'Key',
  system: 'System',
  interface: 'Interface',
  endpoint: 'End point',
  partition: 'Partition',
  assignee: 'Assignee',
  rule: 'Rule',
};

const { after, ...given } = query;
/** @type {Query} */
const filter = { ...given };
// In a request's body these are not text. What is misspelt stays so, and the service names it.
for (const name of ['partition', 'action_id']) if (/^\d+$/.test(given[name])) filter[name] = Number(given[name]);
if (['true', 'false'].includes(given.edited)) filter.edited = given.edited === 'true';
const isFiltered = Object.keys(filter).length > 0;
/** @type {Set<number>} */
const chosen = new Set();

/**
 * A link may name what the list of choices lacks, and the form must still show it.
 * @param {string} name
 * @param {Choice[]} choices
 */
const choose = (name, choices) => {
  const given = query[name] ?? '';
  return select(name, choices.some(([value]) => value === given) ? choices : [...choices, [given]], given);
};

/** @param {{ name: string }[]} queues */
const queueChooser = (queues) =>
  choose('queue', [['', 'All'], ...queues.map(({ name }) => /** @type {Choice} */ ([name]))]);

function form() {
  /** @param {string} name @param {string} type */
  const input = (name, type, value = query[name]) =>
    h('input', { name, type, value, step: type === 'datetime-local' && 1 });
  /** @param {string} name @param {string} label */
  const time = (name, label) => field(label, input(name, 'datetime-local', toLocal(query[name])));
  const more = [
    Object.entries(MORE).map(([name, label]) => field(label, input(name, 'text'))),
    field(
      'Edited',
      choose('edited', [
        ['', 'Either'],
        ['true', 'Yes'],
        ['false', 'No'],
      ]),
    ),
    field('Action number', input('action_id', 'text')),
    time('since', 'Parked since'),
    time('until', 'Parked before'),
  ];
  return filters(
    (values) => ({
      ...values,
      since: fromLocal(values.since),
      until: fromLocal(values.until),
      error_group: query.error_group,
    }),
    h('div.grow', field('Text in the key, error or payload', input('text', 'search'))),
    field('Queue', queueChooser([])),
    field('Status', choose('status', STATUSES)),
    h('button', 'Search'),
    query.assignee !== 'me' && h('a.button', { href: link('/parked', { ...given, assignee: 'me' }) }, 'Mine'),
    isFiltered && h('a.button.quiet', { href: '/parked' }, 'Clear'),
    h(
      'details',
      { open: [...Object.keys(MORE), 'edited', 'action_id', 'since', 'until'].some((name) => name in query) },
      h('summary', 'More filters'),
      h('div.filters', more),
    ),
  );
}

/** @param {ErrorGroup} group @param {Query} within */
function groupButtons(group, within) {
  const [failing, scope] = [group.parked.hold + group.parked.retry, { filter: within }];
  const trial = failing > TRIAL ? TRIAL : 1;
  return (
    failing > 0 && [
      button('Correct…', () => correct(scope, group.example_id, draftsFor(group))),
      failing > 1 &&
        button(`Try ${trial > 1 ? trial : 'one'} first`, () => actOnAll('retry', { ...scope, limit: trial })),
      button('Retry…', () => actOnAll('retry', scope)),
      group.parked.retry > 0 && button('Hold…', () => actOnAll('hold', scope), 'quiet'),
      button('Assign…', () => assign(scope, group.assignee), 'quiet'),
      button('Note…', () => leaveNote(scope), 'quiet'),
      button('Delete…', () => actOnAll('delete', scope), 'quiet'),
    ]
  );
}

/** @param {Answer<'get', '/parked'>} page */
function messageList(page) {
  const { items } = page;
  const picked = items.filter((message) => chosen.has(message.id));
  /** @param {string} label @param {ParkedMessage[]} messages */
  const tick = (label, messages) => {
    /** @param {{ target: HTMLInputElement }} event */
    function onchange(event) {
      for (const { id } of messages) chosen[event.target.checked ? 'add' : 'delete'](id);
      patch(/** @type {HTMLElement} */ (event.target.closest('section')), [...messageList(page).childNodes]);
    }
    return h('input', {
      type: 'checkbox',
      'aria-label': label,
      checked: messages.every(({ id }) => chosen.has(id)),
      onchange,
    });
  };
  /** @type {(Column<ParkedMessage> | false)[]} */
  const columns = [
    operates && [
      tick('Select all on this page', items),
      (message) => tick(`Select message ${message.id}`, [message]),
      'tick',
    ],
    ['Message', (message) => [messageLink(message.id), h('small', keyOf(message))], 'first'],
    [
      'Status',
      (message) => [badge(message.status), message.retry_at && h('small', 'Due ', relative(message.retry_at))],
    ],
    [
      'Queue',
      (message) => [message.queue, h('small', [message.system, message.interface].filter(Boolean).join(' · '))],
      'origin',
    ],
    [
      'Error',
      (message) => [message.error ? cut(message.error, 200) : h('span.muted', 'It has not failed.'), marksOf(message)],
      'wide',
    ],
    ['Tries', (message) => message.tries, 'number'],
    ['Parked', (message) => relative(message.parked_at), 'number'],
  ];

  const shown = picked.length ? picked : items;
  const [scope, which] = picked.length ? [named(picked), 'selected'] : [{ filter }, 'all'];
  const offered = Object.keys(ACTIONS).filter((action) =>
    shown.some((message) => ACTIONS[action].from.includes(message.status)),
  );
  const open = shown.find((message) => ACTIONS.delete.from.includes(message.status));
  const buttons = [
    picked.length > 0 && h('span.muted', `${count(picked.length, 'message')} selected`),
    open && button(`Correct ${which}…`, () => correct(scope, open.id)),
    offered.map((action) => button(`${capital(action)} ${which}…`, () => actOnAll(action, scope))),
    open && [
      button(`Assign ${which}…`, () => assign(scope), 'quiet'),
      button(`Note on ${which}…`, () => leaveNote(scope), 'quiet'),
    ],
  ];
  const none =
    isFiltered || after
      ? empty('No message matches', 'Change the search, or look among the delivered and deleted ones.')
      : empty('Nothing is parked', 'A message that cannot be delivered shows up here, with the reason.');
  return card(
    'Messages',
    buttons,
    items.length ? table(columns, items, (message) => message.id) : none,
    pager(page.next),
  );
}

/** @param {string} label @param {string} suffix */
const download = (label, suffix) => h('a.button', { href: link(`/api/v1/parked/export.${suffix}`, filter) }, label);
const search = h('div', form());
fill(
  main,
  heading(
    'Reprocessing',
    'Messages that could not be delivered, and those that wait behind them.',
    reads && [
      download('Export CSV', 'csv'),
      download('Export JSON lines', 'jsonl'),
      h('button', { type: 'button', onclick: () => exportFields(filter) }, 'Export fields…'),
    ],
    button('Import…', importSpreadsheet),
  ),
  search,
  // Apart, so that the list never waits for a count of a million rows.
  live(() => groupList(filter, groupButtons)),
  live(async () => messageList(await get('/parked', { ...filter, after, limit: PAGE }))),
  live(ruleList),
);
// Without the names the form still works, and the regions below say what is wrong.
Promise.all([list('/queues'), list('/sources')]).then(
  (both) => search.querySelector('select')?.replaceWith(queueChooser(both.flat())),
  () => {},
);
