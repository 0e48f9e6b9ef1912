// What happened to a business record, found by its search value or a message id.

import { get, queueChoices } from './api.js';
import { card, empty, facts, field, fill, filters, h, heading, live, main, pager, query, select } from './dom.js';
import { badge, messageLink, queueLink, size, stamp } from './words.js';

const PAGE = 20;
const LEAD = 'Find a record by its number, and see what happened to each of its messages, newest first.';

/** @param {TrackedMessage} message */
function story(message) {
  const { id, queue, partition, offset, search, endpoint, events } = message;
  const payload =
    message.payload_size != null &&
    h(
      'a.button',
      { href: `/api/v1/tracking/${encodeURIComponent(id)}/payload`, download: id },
      `Download the payload (${size(message.payload_size)})`,
    );
  const about = facts([
    ['Value', search],
    ['Queue', [queueLink(queue), `, partition ${partition}, offset ${offset}`]],
    ['End point', endpoint],
    [
      'Parked',
      message.parked_id && [messageLink(message.parked_id), ' ', message.parked_status && badge(message.parked_status)],
    ],
  ]);
  /** @param {TrackedMessage['events'][number]} event */
  const entry = ({ event, at, detail }) =>
    h(
      `li.${event === 'error' ? 'failed' : event}`,
      h('div', h('p', badge(event)), detail && h('p.detail', detail)),
      h('small', stamp(at)),
    );
  return card(id, payload, h('div.padded', about), h('ol.timeline', events.toReversed().map(entry)));
}

const form = h('div');
fill(
  main,
  heading('Tracking', LEAD),
  form,
  live(async () => {
    if (!form.firstChild) {
      const choices = await queueChoices();
      const input = h('input', { name: 'search', type: 'search', required: true, value: query.search });
      fill(
        form,
        filters(
          (values) => values,
          field('Value or message id', input),
          field('Queue', select('queue', choices, query.queue)),
          h('button', 'Search'),
        ),
      );
    }
    if (!query.search)
      return h(
        'div.card',
        empty(
          'Search for a record',
          'Give the whole value that a queue’s tracking selects, such as a work order’s number.',
        ),
      );
    const page = await get('/tracking', { search: query.search, queue: query.queue, after: query.after, limit: PAGE });
    const none = h(
      'div.card',
      empty('No tracked message has that value or id', 'One that is still in Kafka is not tracked yet.'),
    );
    return [page.items.length ? page.items.map(story) : none, pager(page.next, 'Earlier messages')];
  }),
);
