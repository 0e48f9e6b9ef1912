// Each end point's health and pace.

import { endpointButton } from './actions.js';
import { list } from './api.js';
import { empty, fill, h, heading, live, main, table } from './dom.js';
import { paceChart, paceLegend } from './pace.js';
import { age, badge, cut, number, queueLink, stamp } from './words.js';

/** @param {Endpoint} endpoint @param {PacePoint[]} points */
function health({ state, since, until, reason, last_tried_at: tried, is_probed: isProbed }, points) {
  if (state === 'paused' && since)
    return [`Paused by an operator ${age(since)} ago`, until && [', until ', stamp(until)], '.'];
  if (state === 'closed')
    return ['In a closed window', until && [' until ', stamp(until)], '. Nothing is sent, and no tries are used.'];
  if (!tried) return h('span.muted', 'It has not answered a message yet.');
  if (state === 'up') return h('span.muted', 'No outage is known.', h('small', `It last answered ${age(tried)} ago.`));
  if (state === 'throttled') {
    const rate = points.at(-1)?.rate;
    return [
      'It has asked for fewer requests.',
      h(
        'small',
        `Siding sends ${rate ? `about ${number(rate)} a second` : 'as fast as it allows'}, and uses no tries.`,
      ),
    ];
  }
  if (!since)
    return [reason, h('small', `That was ${age(tried)} ago, and there has been nothing to send to it since.`)];
  const probing = isProbed
    ? 'Siding keeps probing it, and uses no tries.'
    : `It was last tried ${age(tried)} ago, and nothing is being sent to it now.`;
  return [reason, h('small', `Down for ${age(since)}. ${probing}`)];
}

/** @param {Endpoint} endpoint */
function besides({ troubled_values: troubled = [], closes_at: closes }) {
  const values = troubled.map(({ value, state, since, reason }) =>
    h(
      'small',
      h('strong', cut(value, 60) || '(no value)'),
      since ? ` has been down for ${age(since)}: ${cut(reason ?? '', 160)}` : ` is ${state}.`,
    ),
  );
  return [values, closes && h('small', 'It next closes at ', stamp(closes), '.')];
}

/** @param {Map<string, PacePoint[]>} paces @returns {Column<Endpoint>[]} */
const columns = (paces) => [
  ['End point', ({ name, type }) => [h('strong', name), h('small', type)], 'first'],
  ['State', ({ state }) => badge(state)],
  ['Health', (endpoint) => [health(endpoint, paces.get(endpoint.name) ?? []), besides(endpoint)], 'wide'],
  ['Last 15 minutes', ({ name }) => paceChart(paces.get(name) ?? []), 'pace'],
  ['Queues', ({ queues }) => (queues.length ? queues.map((queue, at) => [at > 0 && ', ', queueLink(queue)]) : 'None')],
  ['Actions', (endpoint) => h('div.actions', endpointButton(endpoint)), 'act'],
];

fill(
  main,
  heading('End points', 'Where messages are delivered, and how fast. Pause one for its maintenance.', paceLegend()),
  live(async () => {
    const [endpoints, paces] = await Promise.all([
      list('/endpoints', { limit: 1000 }),
      list('/paces', { limit: 1000 }),
    ]);
    const byName = new Map(paces.map(({ endpoint, points }) => [endpoint, points]));
    return h(
      'div.card',
      endpoints.length
        ? table(columns(byName), endpoints, ({ name }) => name)
        : empty('No end point serves your queues'),
    );
  }),
);
