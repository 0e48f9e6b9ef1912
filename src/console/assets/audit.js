// Who did what, when and why.

import { get, queueChoices } from './api.js';
import { empty, field, fill, filters, h, heading, live, main, pager, query, select, table } from './dom.js';
import { capital, messageLink, number, stamp } from './words.js';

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
  heading('Audit', 'Every action from the console, the command line and the API, newest first.'),
  search,
  live(async () => {
    const page = await get('/audit', { queue: query.queue, after: query.after, limit: 50 });
    if (!search.firstChild) {
      const choices = await queueChoices();
      fill(
        search,
        filters((values) => values, field('Queue', select('queue', choices, query.queue)), h('button', 'Show')),
      );
    }
    const none = empty(
      'No one has done anything yet',
      'Retries, edits, deletions, pauses and seeks are recorded here.',
    );
    return h(
      'div.card',
      page.items.length ? table(columns, page.items, ({ id }) => id) : none,
      pager(page.next, 'Earlier entries'),
    );
  }),
);
