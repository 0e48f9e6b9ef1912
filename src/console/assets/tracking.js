// What happened to a business record, found by its search value or a message id.

import { get, queueChoices } from './api.js';
import { card, empty, facts, field, fill, filters, h, heading, link, live, main, pager, query, select } from './dom.js';
import { eraseButton } from './erase.js';
import { exportPeriod, reconcile } from './proof.js';
import { badge, cut, messageLink, queueLink, size, stamp } from './words.js';

const PAGE = 20;
/** @type {Record<string, string>} */
const TONES = { error: 'failed', delivered: 'delivered' };
const LEAD = 'Find a record by its number, and see what happened to each of its messages, newest first.';

/** @param {TrackedMessage} message */
function story(message) {
  const { id, queue, partition, offset, search, endpoint, events } = message;
  /** @param {string} label @param {Maybe<number>} bytes @param {boolean} [edited] */
  const download = (label, bytes, edited) =>
    bytes != null &&
    h(
      'a.button',
      {
        href: link(`/api/v1/tracking/${encodeURIComponent(id)}/payload`, { edited }),
        download: edited ? `${id}-edited` : id,
      },
      `Download the payload ${label} (${size(bytes)})`,
    );
  const payload = [
    download('as edited', message.edited_payload_size, true),
    download('as received', message.payload_size),
  ];
  const about = facts([
    ['Value', search],
    ['Other records', cut(message.other_values?.join(', ') ?? '', 1000)],
    ['System', [message.system, message.interface].filter(Boolean).join(' · ')],
    ['Queue', [queueLink(queue), `, partition ${partition}, offset ${offset}`]],
    ['End point', endpoint],
    ['Receipt', message.receipt],
    ['SHA-256 of what was sent', message.sha256 && h('code', message.sha256)],
    ['Edited', Boolean(message.revision) && `Revision ${message.revision} replaces the payload that was received.`],
    [
      'Parked',
      message.parked_id && [messageLink(message.parked_id), ' ', message.parked_status && badge(message.parked_status)],
    ],
  ]);
  /** @param {TrackedMessage['events'][number]} event */
  const entry = ({ event, at, detail, revision }) =>
    h(
      `li.${TONES[event] ?? 'person'}`,
      h('div', h('p', badge(event), revision != null && ` Revision ${revision}`), detail && h('p.detail', detail)),
      h('small', stamp(at)),
    );
  return card(id, payload, h('div.padded', about), h('ol.timeline', events.toReversed().map(entry)));
}

const form = h('div');
fill(
  main,
  heading(
    'Tracking',
    LEAD,
    h('button', { type: 'button', onclick: reconcile }, 'Reconcile a list…'),
    h('button', { type: 'button', onclick: exportPeriod }, 'Export a period…'),
    eraseButton(),
  ),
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
          'Give the value that a queue’s tracking selects, such as a work order’s number, or its start and a *.',
        ),
      );
    const page = await get('/tracking', { search: query.search, queue: query.queue, after: query.after, limit: PAGE });
    const none = h(
      'div.card',
      empty('No tracked message has that value or id'),
      h(
        'div.padded',
        h('p', 'It may still have come, if:'),
        h(
          'ul.plain',
          page.blind_spots?.map((spot) => h('li', `… ${spot}.`)),
        ),
      ),
    );
    return [page.items.length ? page.items.map(story) : none, pager(page.next, 'Earlier messages')];
  }),
);
