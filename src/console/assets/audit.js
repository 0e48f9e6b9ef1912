// Who did what, when and why.

import { button } from './actions.js';
import { get, list, post, queueChoices } from './api.js';
import { undoButton } from './bulk.js';
import { attempt } from './dialog.js';
import {
  empty,
  field,
  fill,
  filters,
  h,
  heading,
  isLimited,
  link,
  live,
  main,
  pager,
  query,
  select,
  table,
} from './dom.js';
import { periodFields, periodOf } from './proof.js';
import { capital, messageLink, number, stamp } from './words.js';

const LEAD = `What operators did${isLimited ? ' to your queues and their end points' : ''}, from the console, the command line and the API, newest first.`;
/** @type {Record<string, string>} */
const UNFINISHED = { running: 'Running', stopped: 'Stopped', interrupted: 'Cut off by a crash' };

/** @param {AuditEntry} entry */
function messages({ parked_id: only, parked_ids: first = [], count, action_id: id }) {
  if (only || !first.length) return null;
  const all = h('a', { href: link('/parked', { action_id: id, status: 'all' }) }, `all ${number(count)}`);
  return h(
    'small',
    'Messages ',
    first.map((id, at) => [at > 0 && ', ', messageLink(id, String(id))]),
    count > first.length && [' … ', all],
  );
}

/** @param {AuditEntry} entry */
const unfinished = ({ progress }) =>
  progress &&
  progress.state !== 'done' &&
  h('small', `${UNFINISHED[progress.state]} at ${number(progress.count)} of ${number(progress.total)}`);

/** @param {AuditEntry} entry */
const buttons = ({ action, action_id: id, progress }) =>
  progress?.state === 'running'
    ? button('Stop', () => attempt(() => post(`/actions/${id}/stop`)))
    : undoButton(action, id);

/** @type {Column<AuditEntry>[]} */
const columns = [
  ['When', (entry) => stamp(entry.at), 'first'],
  ['Who', (entry) => h('strong', entry.actor)],
  [
    'Action',
    (entry) => [
      capital(entry.action),
      entry.retry_at && h('small', entry.action === 'pause' ? 'until ' : 'for ', stamp(entry.retry_at)),
      unfinished(entry),
    ],
  ],
  [
    'On',
    (entry) => [
      entry.parked_id ? messageLink(entry.parked_id) : entry.target,
      entry.queue && h('small', entry.queue),
      messages(entry),
    ],
    'wide',
  ],
  ['Count', (entry) => number(entry.count), 'number'],
  ['Why', (entry) => entry.note, 'wide'],
  ['Actions', buttons, 'act'],
];

const { after, ...filter } = query;
/** @param {string} label @param {string} suffix */
const download = (label, suffix) => h('a.button', { href: link(`/api/v1/audit/export.${suffix}`, filter) }, label);
const search = h('div');
fill(
  main,
  heading('Audit', LEAD, download('Export CSV', 'csv'), download('Export JSON lines', 'jsonl')),
  search,
  live(async () => {
    const page = await get('/audit', { ...filter, after, limit: 50 });
    if (!search.firstChild) {
      const [choices, sources] = await Promise.all([queueChoices(), list('/sources')]);
      for (const { name } of sources) choices.push([name]);
      fill(
        search,
        filters(
          (values) => ({ ...values, ...periodOf(values) }),
          field('Queue', select('queue', choices, query.queue)),
          field('Who', h('input', { name: 'actor', value: query.actor })),
          field('Action', h('input', { name: 'action', value: query.action, placeholder: 'read,export' })),
          periodFields(query),
          h('button', 'Show'),
        ),
      );
    }
    const none = empty(
      Object.keys(filter).length || isLimited ? 'No one has done anything here yet' : 'No one has done anything yet',
      'Retries, edits, deletions, pauses, seeks, sent messages and each reading of a payload are recorded here.',
    );
    return h(
      'div.card',
      page.items.length ? table(columns, page.items, ({ id }) => id) : none,
      pager(page.next, 'Earlier entries'),
    );
  }),
);
