// Each end point's health.

import { endpointButton } from './actions.js';
import { list } from './api.js';
import { empty, fill, h, heading, live, main, table } from './dom.js';
import { age, badge, queueLink } from './words.js';

/** @param {Endpoint} endpoint */
function health({ state, since, reason, last_tried_at: tried, is_probed: isProbed }) {
  if (state === 'paused' && since) return `Paused by an operator ${age(since)} ago.`;
  if (!tried) return h('span.muted', 'It has not answered a message yet.');
  if (state === 'up') return h('span.muted', 'No outage is known.', h('small', `It last answered ${age(tried)} ago.`));
  if (!since) return [reason, h('small', `That was ${age(tried)} ago, and there has been nothing to send to it since.`)];
  const probing = isProbed
    ? 'Siding keeps probing it, and uses no tries.'
    : `It was last tried ${age(tried)} ago, and nothing is being sent to it now.`;
  return [reason, h('small', `Down for ${age(since)}. ${probing}`)];
}

/** @type {Column<Endpoint>[]} */
const columns = [
  ['End point', ({ name, type }) => [h('strong', name), h('small', type)], 'first'],
  ['State', ({ state }) => badge(state)],
  ['Health', health, 'wide'],
  ['Queues', ({ queues }) => (queues.length ? queues.map((queue, at) => [at > 0 && ', ', queueLink(queue)]) : 'None')],
  ['Actions', (endpoint) => h('div.actions', endpointButton(endpoint)), 'act'],
];

fill(
  main,
  heading('End points', 'Where messages are delivered. Pause one for its maintenance.'),
  live(async () => {
    const endpoints = await list('/endpoints');
    return h(
      'div.card',
      endpoints.length ? table(columns, endpoints, ({ name }) => name) : empty('No end point serves your queues'),
    );
  }),
);
