// Looks at a queue's topic without consuming it, and writes a message to it.

import { button } from './actions.js';
import { call, get, list } from './api.js';
import { ask } from './dialog.js';
import {
  empty,
  field,
  fill,
  filters,
  h,
  heading,
  link,
  main,
  notify,
  pager,
  problem,
  query,
  select,
  valuesOf,
} from './dom.js';
import { headerList, payloadView } from './payload.js';
import { place, placeFields } from './seek.js';
import { check, kindOf } from './syntax.js';
import { cut, size, stamp, toLocal } from './words.js';

const PAGE = 25;
const LEAD = 'Look at what a topic holds. This consumes nothing.';

/** @param {BrowsedMessage} message */
function bytesOf({ payload, payload_base64: base64 }) {
  if (base64) return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return payload == null ? null : new TextEncoder().encode(payload);
}

/** @param {BrowsedMessage} message */
function record(message) {
  const content = h('div');
  const glimpse = message.payload_base64 ? 'Binary' : cut(message.payload ?? 'Tombstone', 300).replace(/\s+/g, ' ');
  const summary = h(
    'summary',
    h('strong', `${message.partition}:${message.offset}`),
    stamp(message.timestamp),
    h('span', cut(message.key ?? 'No key', 60)),
    h('code', glimpse),
    h('span.muted', size(message.size)),
  );
  const ontoggle = () =>
    content.firstChild ||
    fill(
      content,
      payloadView(bytesOf(message)),
      message.headers.length > 0 && h('div.padded', headerList(message.headers)),
    );
  return h('details.record', { ontoggle }, summary, content);
}

/** @param {string} queue */
function send(queue) {
  /** @param {string} name @param {string} label @param {string} [hint] */
  const input = (name, label, hint) => field(label, h('input', { name, autocomplete: 'off' }), hint);
  const verdict = h('p.caution');
  const area = h('textarea.code', { name: 'text', rows: 8, spellcheck: 'false' });
  area.oninput = () => {
    const kind = kindOf(area.value);
    const wrong = kind && check(kind, area.value);
    fill(verdict, wrong && `Not valid ${kind}. ${wrong}`);
  };
  const chooser = h('input', { name: 'file', type: 'file' });
  /** @param {Values} values */
  async function perform({ text, ...envelope }) {
    const file = chooser.files?.[0];
    if (Boolean(file) === Boolean(text)) throw new Error('Give either a payload or a file.');
    const response = await call('POST', `/queues/${queue}/messages`, {
      query: envelope,
      body: new Blob([file ?? area.value]),
    });
    const { partition, offset } = await response.json();
    notify(
      [
        `Sent to ${queue}, partition ${partition}, offset ${offset}. `,
        h('a', { href: link('/browse', { queue, partition, from: offset }) }, 'Show it'),
      ],
      true,
    );
  }
  const body = [
    field('Payload', area),
    verdict,
    field('Or a file', chooser),
    input('key', 'Key', 'Messages with the same key keep their order.'),
    h('div.filters', input('system', 'System'), input('interface', 'Interface')),
  ];
  ask({ title: `Send a message to ${queue}`, verb: 'Send', body, perform });
}

/** @param {Queue[]} queues @param {string} queue */
function form(queues, queue) {
  const { from = '', partition } = query;
  const given = /^\d+$/.test(from)
    ? { kind: 'offset', offset: from }
    : /^\d{4}-/.test(from)
      ? { kind: 'time', time: toLocal(from) }
      : { kind: from };
  return filters(
    (values) => ({ queue: values.queue, partition: values.partition, from: place(values) }),
    field(
      'Queue',
      select(
        'queue',
        queues.map(({ name }) => [name]),
        queue,
      ),
    ),
    field('Partition', h('input', { name: 'partition', type: 'number', min: 0, placeholder: 'All', value: partition })),
    placeFields(
      'From',
      [
        ['', 'The next unread message'],
        ['earliest', 'The earliest message'],
      ],
      given,
    ),
    h('button', 'Browse'),
  );
}

const results = h('div.card', h('p.empty', 'Reading the topic…'));
fill(main, heading('Browse', LEAD), results);
await browse().catch((error) => results.replaceWith(problem(error)));

async function browse() {
  const queues = await list('/queues');
  if (!queues.length) {
    const advice = 'Only a queue has one. What a source could not pass on is under Reprocessing.';
    return fill(results, empty('You have no topic to browse', advice));
  }
  const { queue = queues[0].name, partition, after } = query;
  // Arriving from the menu, there would seldom be anything unread to show.
  if (!query.queue) Object.assign(query, { queue, from: query.from ?? 'earliest' });
  const search = form(queues, queue);
  fill(
    main,
    heading(
      'Browse',
      LEAD,
      button('Send a message…', () => send(valuesOf(search).queue)),
    ),
    search,
    results,
  );
  const page = await get(`/queues/${encodeURIComponent(queue)}/messages`, {
    partition,
    from: query.from,
    after,
    limit: PAGE,
  });
  fill(
    results,
    page.items.length
      ? page.items.map(record)
      : empty('No messages from there on', 'Start earlier, or choose another partition.'),
    pager(page.next),
  );
}
