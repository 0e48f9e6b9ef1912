// One parked message: why it is here, its payload, its history and what waits behind it.

import { button } from './actions.js';
import { get, payloadOf } from './api.js';
import { ACTIONS, actOn, assign, DONE, leaveNote, named, undoButton } from './bulk.js';
import { correct, offerFor, pathOf } from './correct.js';
import { attempt } from './dialog.js';
import {
  card,
  facts,
  fill,
  h,
  heading,
  link,
  live,
  main,
  notify,
  patch,
  problem,
  reads,
  refresh,
  select,
} from './dom.js';
import { editor } from './editor.js';
import { comparable, difference, headerList, payloadView } from './payload.js';
import { ruleAdvice, ruleEffect } from './rules.js';
import { badge, capital, count, cut, messageLink, number, queueLink, relative, size, stamp } from './words.js';

const id = location.pathname.split('/').pop() ?? '';
const [payload, payloadButtons, past, side] = [
  h('div'),
  h('div.actions'),
  h('div.stack', { id: 'history' }),
  h('div.stack'),
];
const body = h('div.columns', { hidden: true }, h('div.stack', card('Payload', payloadButtons, payload), past), side);
/** The revision on the page. @type {number | null} */
let shown = null;
let isEditing = false;
/** The offer to mend the rest of its group, and the size of that group when it was made. @type {[number, Maybe<() => Child>] | null} */
let offer = null;

/** @param {ParkedDetail} message */
function standing({ status, behind, due_at: due, retry_at: at, endpoint, history }) {
  if (at)
    return [
      'It is to be retried at ',
      stamp(at),
      behind && [', after ', messageLink(behind, `message ${behind}`)],
      '.',
    ];
  if (behind && status === 'hold')
    return [
      'It is on hold. Once retried, it still waits for ',
      messageLink(behind, `message ${behind}`),
      ', which is ahead of it.',
    ];
  if (behind) return ['It waits for ', messageLink(behind, `message ${behind}`), ', which is ahead of it in its lane.'];
  return {
    hold: 'It is not sent again until someone retries it.',
    retry:
      Date.parse(due ?? '') > Date.now()
        ? ['It is tried again ', relative(due), ' at the earliest. To edit it, hold it first.']
        : 'It is due for another try.',
    waiting: 'It is next in its lane, and goes when its instance runs and its end point is up.',
    delivered: history.at(-1)?.rule ? 'A rule counts it as delivered.' : `It reached ${endpoint ?? 'its end point'}.`,
    deleted: 'It was deleted, and will not be delivered unless it is reopened.',
  }[status];
}

/** @param {ParkedDetail} message */
function summary(message) {
  const offered = Object.keys(ACTIONS).filter((action) => ACTIONS[action].from.includes(message.status));
  const buttons = !isEditing && [
    message.status === 'hold' && button('Edit', () => attempt(() => edit(message)), 'primary'),
    offered.map((action) => button(`${capital(action)}…`, () => actOn(action, message))),
    button('Assign…', () => assign(named([message]), message.assignee), 'quiet'),
    button('Note…', () => leaveNote(named([message])), 'quiet'),
  ];
  const error = message.error && message.status !== 'delivered' && h('p.error', message.error);
  return [
    heading(`Message ${id}`, [badge(message.status), ' ', standing(message)], buttons),
    error,
    ruleAdvice(message),
    pointer(message),
  ];
}

/** Which of its values the error names. @param {ParkedDetail} message */
function pointer({ id, queue, status, error_group: group, error_fields: fields = [] }) {
  if (!fields.length || !ACTIONS.delete.from.includes(status)) return null;
  const values = fields.map(({ field, value }, at) => [
    at > 0 && ', ',
    h('code', pathOf(field)),
    ` “${cut(value, 100)}”`,
  ]);
  const [{ field, value }] = fields;
  const all = () => correct({ filter: { queue, error_group: group } }, id, [{ path: pathOf(field), was: value }]);
  return h(
    'div.offer',
    h('p', 'The error names ', values, '.'),
    !isEditing && button('Correct it in the whole group…', all),
  );
}

/** A preview reads every payload, so it is made again only when the group has changed. @param {ParkedDetail} message */
async function offered(message) {
  if (!reads || message.status !== 'delivered' || !message.revision || !message.error_group) return null;
  const { items } = await get('/error-groups', { queue: message.queue, error_group: message.error_group });
  const size = items[0]?.count ?? 0;
  if (offer?.[0] !== size) offer = [size, size ? await offerFor(message) : null];
  return offer[1];
}

/** Those whose values its error names. @param {ParkedDetail} message @param {number} revision */
async function faultyFields({ revision: latest, error_fields: named = [] }, revision) {
  if (!named.length || revision !== latest) return [];
  const { items } = await get(`/parked/${id}/fields`).catch(() => ({ items: [] }));
  return items.filter((one) =>
    named.some(({ field, value }) => value === one.value && [one.path, one.general_path].includes(pathOf(field))),
  );
}

/** @param {ParkedDetail} message */
async function edit(message) {
  const [bytes, original] = await Promise.all([
    payloadOf(id, message.revision),
    message.revision ? payloadOf(id, 0) : undefined,
  ]);
  function close() {
    [isEditing, shown] = [false, null];
    refresh().then(() => main.focus());
  }
  isEditing = true;
  fill(payloadButtons);
  fill(payload, editor(message, bytes ?? new Uint8Array(), message.revision ? original : bytes, close));
  payload.querySelector('textarea')?.focus();
}

/** @param {ParkedDetail} message @param {number} revision */
async function showPayload(message, revision) {
  const [bytes, original] = await Promise.all([payloadOf(id, revision), revision ? payloadOf(id, 0) : undefined]);
  const faulty = await faultyFields(message, revision);
  if (isEditing) return;
  /** @type {Choice[]} */
  const choices = message.revisions.map(({ revision }) => [
    String(revision),
    revision ? `Revision ${revision}` : 'Original',
  ]);
  const chooser = choices.length > 1 && select('revision', choices, String(revision));
  if (chooser) {
    chooser.ariaLabel = 'Revision';
    chooser.onchange = () =>
      showPayload(message, Number(chooser.value)).then(
        () => payloadButtons.querySelector('select')?.focus(),
        (error) => notify(error.message),
      );
  }
  fill(
    payloadButtons,
    chooser,
    bytes &&
      h(
        'a.button.quiet',
        { href: link(`/api/v1/parked/${id}/payload`, { revision }), download: `message-${id}` },
        'Download',
      ),
  );
  fill(
    payload,
    payloadView(bytes, faulty),
    revision > 0 &&
      h('div.stack.padded', h('h3', 'Difference from the original'), difference(...comparable(original, bytes))),
  );
}

/** @param {ParkedDetail} message */
function timeline({ history, audit, action_id: latest }) {
  const tries = history.map(({ started_at: at, outcome, revision, duration_ms: took, error, reply, rule }) => {
    const sent =
      outcome === 'invalid'
        ? 'Not sent'
        : `Sent ${revision ? `revision ${revision}` : 'the original'}, ${number(took)} ms`;
    const answer =
      reply &&
      !error?.includes(reply) &&
      h('details', h('summary', 'The reply'), h('pre.code', { tabindex: 0 }, reply));
    return {
      at,
      kind: outcome,
      content: [
        h('p', badge(outcome), ' ', h('span.muted', sent)),
        error && h('p.detail', error),
        ruleEffect(rule),
        answer,
      ],
    };
  });
  const actions = audit.map(({ at, actor, action, note, count: many, target, action_id: taken, retry_at: due }) => {
    const others = many > 1 && [
      ', with ',
      h('a', { href: link('/parked', { action_id: taken, status: 'all' }) }, count(many - 1, 'other')),
    ];
    const undo = taken === latest && undoButton(action, taken);
    return {
      at,
      kind: 'person',
      content: [
        h(
          'p',
          `${DONE[action] ?? capital(action)} by `,
          h('strong', actor),
          others,
          due && [', for ', stamp(due)],
          ' ',
          undo,
        ),
        (others || action === 'assign') && h('small', cut(target, 300)),
        note && h('p.detail', `“${note}”`),
      ],
    };
  });
  const events = [...actions, ...tries].sort((a, b) => Date.parse(a.at) - Date.parse(b.at)).reverse();
  const entries = events.map(({ at, kind, content }) =>
    h(`li.${kind}`, { 'data-key': at + kind }, h('div', content), h('small', stamp(at))),
  );
  return card(
    'History',
    null,
    events.length ? h('ol.timeline', entries) : h('p.padded.muted', 'It has not been tried yet.'),
  );
}

/** @param {ParkedDetail} message @param {Followers} followers @param {Queue | null} queue */
function waiting(message, followers, queue) {
  const partition =
    queue?.mode === 'sequential' ? queue.partitions.find((one) => one.partition === message.partition) : null;
  if (['delivered', 'deleted'].includes(message.status)) {
    const left = partition && (partition.lag ? `${count(partition.lag, 'message')} unread.` : 'Nothing is unread.');
    return partition && card('Its queue now', null, h('p.padded', badge(partition.state), ' ', left));
  }
  const unread = partition?.lag ?? 0;
  const total = followers.count + unread;
  const where =
    unread > 0 && (followers.count ? ` ${number(unread)} of them are still in Kafka.` : ' They are still in Kafka.');
  const browse =
    unread > 0 &&
    reads &&
    h('a', { href: link('/browse', { queue: message.queue, partition: message.partition }) }, 'Browse them');
  const parked = followers.first.map((follower) => h('li', messageLink(follower.id), badge(follower.status)));
  const text = total ? `${count(total, 'message')} must wait for this one.` : 'Nothing waits for this message.';
  return card(
    'Behind it',
    null,
    h('div.stack.padded', h('p', text, where, ' ', browse), parked.length > 0 && h('ul.plain', parked)),
  );
}

/** @param {ParkedDetail} message */
const details = (message) =>
  card(
    'Details',
    null,
    h(
      'div.padded',
      facts([
        ['Queue', queueLink(message.queue)],
        ['Position', `Partition ${message.partition}, offset ${message.offset}`],
        ['Key', message.key_base64 ? `${cut(message.key_base64, 500)} (base64)` : cut(message.key ?? '', 500)],
        ['Business key', message.business_key !== message.key && message.business_key],
        ['Assignee', message.assignee],
        ['Note', message.note],
        ['System', message.system],
        ['Interface', message.interface],
        ['End point', message.endpoint],
        ['Tries', message.tries],
        ['Size', size(message.size)],
        ['Written', message.timestamp && stamp(message.timestamp)],
        ['Parked', stamp(message.parked_at)],
        [
          'Cause',
          message.error_group &&
            h('a', { href: link('/parked', { error_group: message.error_group }) }, 'Messages with this error'),
        ],
      ]),
    ),
  );

fill(
  main,
  live(async () => {
    const message = await get(`/parked/${id}`).catch((error) => {
      if (![400, 403, 404].includes(error.status)) throw error;
      return { missing: error };
    });
    body.hidden = 'missing' in message && !isEditing;
    if ('missing' in message)
      return [
        heading('No such message', null, h('a.button', { href: '/parked' }, 'See the parked messages')),
        problem(message.missing),
      ];
    // A queue that has left the configuration has no status, and its messages can still be read.
    const [followers, queue] = await Promise.all([
      get(`/parked/${id}/followers`),
      get(`/queues/${message.queue}`).catch(() => null),
    ]);
    if (!reads) fill(payload, h('p.padded.muted', 'Your role shows no payloads, keys, headers or replies.'));
    else if (!isEditing && shown !== message.revision) {
      await showPayload(message, message.revision);
      shown = message.revision;
    }
    patch(past, timeline(message));
    patch(
      side,
      waiting(message, followers, queue),
      details(message),
      message.headers.length > 0 && card('Headers', null, h('div.padded', headerList(message.headers))),
    );
    return [summary(message), (await offered(message).catch(() => null))?.()];
  }),
  body,
);
