// Who did what, when and why.

import { get, list, queueChoices } from './api.js';
import { empty, field, fill, filters, h, heading, isLimited, live, main, pager, query, select, table } from './dom.js';
import { capital, messageLink, number, stamp } from './words.js';

const LEAD = `What operators did${isLimited ? ' to your queues and their end points' : ''}, from the console, the command line and the API, newest first.`;

/** @type {Column<AuditEntry>[]} */
const columns = [
  ['When', (entry) => stamp(entry.at), 'first'],
  ['Who', (entry) => h('strong', entry.actor)],
  ['Action', (entry) => capital(entry.action)],
  [
    'On',
    (entry) => [entry.parked_id ? messageLink(entry.parked_id) : entry.target, entry.queue && h('small', entry.queue)],
    'wide',
  ],
  ['Count', (entry) => number(entry.count), 'number'],
  ['Why', (entry) => entry.note, 'wide'],
];

const search = h('div');
fill(
  main,
  heading('Audit', LEAD),
  search,
  live(async () => {
    const page = await get('/audit', { queue: query.queue, after: query.after, limit: 50 });
    if (!search.firstChild) {
      const [choices, sources] = await Promise.all([queueChoices(), list('/sources')]);
      for (const { name } of sources) choices.push([name]);
      fill(
        search,
        filters((values) => values, field('Queue', select('queue', choices, query.queue)), h('button', 'Show')),
      );
    }
    const none = empty(
      query.queue || isLimited ? 'No one has done anything here yet' : 'No one has done anything yet',
      'Retries, edits, deletions, pauses, seeks and messages that an operator sent are recorded here.',
    );
    return h(
      'div.card',
      page.items.length ? table(columns, page.items, ({ id }) => id) : none,
      pager(page.next, 'Earlier entries'),
    );
  }),
);
