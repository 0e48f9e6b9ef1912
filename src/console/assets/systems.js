// The external systems, and how each of their interfaces stands.

import { list } from './api.js';
import { card, empty, fill, h, heading, link, live, main, table } from './dom.js';
import { isSearching, matches, searchField } from './shortlist.js';
import { badge, count, cut, number, queueLink, relative } from './words.js';

const SHOWN = 300;
/** @type {SystemInterface['state'][]} */
const PRESSING = ['silent', 'endpoint_down', 'held', 'retrying', 'paused', 'delivering', 'idle'];

/** @param {SystemInterface} one @param {'hold' | 'retry' | 'waiting'} status */
function parked({ system, interface: name, queue, parked }, status) {
  const href = link('/parked', { queue, system, interface: name, status });
  return parked[status] ? h('a', { href }, number(parked[status])) : '0';
}

/** @type {Column<SystemInterface>[]} */
const columns = [
  [
    'Interface',
    (one) => [
      h('strong', cut(one.interface, 80) || '(none)'),
      h('small', queueLink(one.queue), one.endpoint && ` to ${one.endpoint}`),
    ],
    'first',
  ],
  ['State', ({ state }) => badge(state)],
  ['A second', ({ delivered_per_second: rate }) => number(Math.round(rate * 10) / 10), 'number'],
  [
    'Last hour',
    ({ last_hour: { delivered, failed } }) => [
      number(delivered),
      failed > 0 && h('small', `${number(failed)} failed ${failed === 1 ? 'try' : 'tries'}`),
    ],
    'number',
  ],
  ['On hold', (one) => parked(one, 'hold'), 'number'],
  ['Retrying', (one) => parked(one, 'retry'), 'number'],
  ['Waiting', (one) => parked(one, 'waiting'), 'number'],
  ['Last message', ({ last_read_at: time }) => (time ? relative(time) : 'None yet')],
  ['Last delivery', ({ last_delivered_at: time }) => (time ? relative(time) : 'None yet')],
];

fill(
  main,
  heading(
    'Systems',
    'Each external system and its interfaces, the most pressing first.',
    searchField('Find a system or interface'),
  ),
  live(async () => {
    const all = (await list('/systems', { limit: 1000 })).filter((one) => matches(one.system, one.interface));
    all.sort((a, b) => PRESSING.indexOf(a.state) - PRESSING.indexOf(b.state));
    const systems = [...Map.groupBy(all.slice(0, SHOWN), ({ system }) => system.toUpperCase()).values()];
    const none = isSearching()
      ? empty('No system or interface matches')
      : empty('No message has named a system yet', 'Maximo’s envelope names one, and so does the header “system”.');
    return [
      systems.map((own) =>
        card(
          cut(own[0].system, 80) || 'No system',
          null,
          table(columns, own, (one) => JSON.stringify([one.system, one.interface, one.queue])),
        ),
      ),
      !all.length && h('div.card', none),
      all.length > SHOWN && h('p.muted', `${count(all.length - SHOWN, 'more interface')} can be found by name.`),
    ];
  }),
);
