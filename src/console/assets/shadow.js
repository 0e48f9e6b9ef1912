// What a shadow has found that its queues would do.

import { get } from './api.js';
import { card, empty, fill, h, heading, link, live, main, reads, table } from './dom.js';
import { count, number, stamp } from './words.js';

/** @param {string} queue @param {ShadowQueue['without_lane_examples']} places */
const examples = (queue, places) =>
  places.map(({ partition, offset }, at) => {
    const label = `partition ${partition}, offset ${offset}`;
    return [
      at > 0 && '; ',
      reads ? h('a', { href: link('/browse', { queue, partition, from: offset }) }, label) : label,
    ];
  });

/** @type {Column<ShadowQueue['routes'][number]>[]} */
const ROUTES = [
  ['System', (row) => row.system ?? '–', 'first'],
  ['Interface', (row) => row.interface ?? '–'],
  ['Route', (row) => row.route ?? 'none', 'number'],
  ['End point', (row) => row.endpoint],
  ['Would send', (row) => number(row.would_send), 'number'],
  ['Would skip', (row) => number(row.would_skip), 'number'],
  ['Would hold', (row) => number(row.would_hold), 'number'],
];

/** @param {ShadowQueue} report */
function findings(report) {
  const { queue, read, since, lag, routes, held, without_lane: unordered, busiest_keys: keys } = report;
  /** @type {Column<ShadowQueue['held'][number]>[]} */
  const causes = [
    ['Would be held, since', (row) => [row.error, row.rule && h('small', `Rule ${row.rule} matches it.`)], 'wide'],
    ['Such as', (row) => examples(queue, row.examples)],
    ['Messages', (row) => number(row.count), 'number'],
  ];
  /** @type {Column<ShadowQueue['busiest_keys'][number]>[]} */
  const busiest = [
    ['Busiest key', (row) => row.key, 'wide'],
    [report.are_keys_exact ? 'Messages' : 'At least', (row) => number(row.count), 'number'],
  ];
  return card(
    queue,
    null,
    h(
      'p.padded',
      `${count(read, 'message')} read since `,
      stamp(since),
      lag != null && `, and ${number(lag)} unread`,
      '.',
    ),
    routes.length ? table(ROUTES, routes) : empty('Nothing has come yet'),
    held.length > 0 && table(causes, held),
    unordered > 0 &&
      h(
        'p.padded',
        `With no lane, and so in no order: ${count(unordered, 'message')}, such as `,
        examples(queue, report.without_lane_examples),
        '.',
      ),
    keys.length > 0 && table(busiest, keys),
  );
}

fill(
  main,
  heading(
    'Shadow report',
    'What each queue would have done with its messages. A target may still refuse what would be sent.',
  ),
  live(async () => (await get('/shadow')).queues.map(findings)),
);
