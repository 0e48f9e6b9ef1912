// What needs a person, in plain words, each with the button that deals with it.

import { blockerOf, endpointButton, isPausedItself, queueButtons, sourceButton } from './actions.js';
import { h, link, operates } from './dom.js';
import { age, count, cut, number, sentence } from './words.js';

/** Alerts of the other kinds repeat what the queues and end points say of themselves. */
/** @type {Record<string, string>} */
const ALERTS = {
  lane_stopped: 'has a lane that has been stopped for over an hour',
  message_unavailable: 'has a message that keeps finding its end point unavailable',
  retention_closing: 'may lose unread messages to Kafka’s retention',
  records_lost: 'has lost messages to Kafka’s retention',
  instance_not_running: 'is not running',
};
const SHOWN_ELSEWHERE = [
  'messages_held',
  'messages_failing',
  'partition_blocked',
  'endpoint_down',
  'limit_reached',
  'seek_needed',
  'queue_error',
];
const BLOCKERS_READ = 10;
const AND = new Intl.ListFormat('en');

/** @param {string} label @param {string} href */
const go = (label, href) => h('a.button', { href }, label);
/** @param {Maybe<string>} since */
const lasting = (since) => (since ? ` for ${age(since)}` : '');

/**
 * @param {string} tone
 * @param {string} key
 * @param {string[]} words
 * @param {Maybe<string>} [detail]
 * @param {...Child} buttons
 */
function item(tone, key, [subject, predicate], detail, ...buttons) {
  const text = h('div', h('p', h('strong', subject), ` ${predicate}`), detail && h('p.detail', cut(detail, 500)));
  return h(`li.${tone}`, { 'data-key': key }, text, h('div.actions', buttons));
}

/** @param {Partition} partition @param {string} name @param {boolean} isRead */
async function blocked(partition, name, isRead) {
  const message = isRead ? await blockerOf(partition) : null;
  const behind = (partition.lag ?? 0) + partition.parked.hold + partition.parked.retry + partition.parked.waiting - 1;
  const outcome = message?.history?.at(-1)?.outcome;
  /** @type {Record<string, string>} */
  const causes = {
    failed: ` that ${message?.endpoint} rejected`,
    invalid: ' that cannot be sent as it is',
    unavailable: ` that ${message?.endpoint} did not answer`,
  };
  const cause = causes[outcome ?? ''] ?? (message ? ' that someone put on hold' : '');
  const queued =
    behind > 0 ? `${number(behind)} ${behind === 1 ? 'is' : 'are'} behind it.` : 'Nothing is behind it yet.';
  const retrying = message?.status === 'retry';
  const words = `has been blocked${lasting(partition.since)} by a message${cause}. ${queued}${retrying ? ' Siding is still retrying it.' : ''}`;
  const open = h(
    'a.button.primary',
    { href: `/parked/${partition.blocked_by}` },
    operates ? 'Fix the message' : 'See the message',
  );
  return item(retrying ? 'warn' : 'bad', partition.instance, [name, words], message?.error, open);
}

/** @param {Queue} queue @param {() => boolean} mayRead */
function ofQueue(queue, mayRead) {
  const [name, parked] = [queue.name, link('/parked', { queue: queue.name })];
  const found = [];
  for (const partition of queue.partitions) {
    const subject = queue.partitions.length === 1 ? name : partition.instance;
    if (partition.state === 'blocked' && partition.blocked_by) found.push(blocked(partition, subject, mayRead()));
    else if (partition.state === 'error' && partition.reason !== queue.error) {
      const seek = partition.reason?.includes('waits for a seek') && queueButtons(queue, partition.partition).seek;
      found.push(
        item(
          'bad',
          partition.instance,
          [subject, `has been stopped${lasting(partition.since)}.`],
          sentence(partition.reason ?? ''),
          seek || go('See the queue', `/queues/${name}`),
        ),
      );
    }
  }
  const full = queue.partitions.find((partition) => partition.state === 'blocked' && !partition.blocked_by);
  if (full)
    found.push(
      item(
        'bad',
        `${name} full`,
        [name, 'has no room for more parked messages, and has stopped reading.'],
        sentence(full.reason ?? ''),
        go('Review the errors', parked),
      ),
    );
  if (queue.parked.hold && !found.length) {
    const waiting = queue.parked.waiting
      ? ` ${number(queue.parked.waiting)} more ${queue.parked.waiting === 1 ? 'is' : 'are'} waiting.`
      : '';
    found.push(
      item(
        'warn',
        `${name} held`,
        [name, `has ${count(queue.parked.hold, 'message')} on hold.${waiting}`],
        null,
        go('Review the errors', parked),
      ),
    );
  }
  const paused = queue.partitions.filter(isPausedItself);
  if (paused.length) {
    const subject =
      paused.length === queue.partitions.length ? name : paused.map((partition) => partition.instance).join(', ');
    const unread = paused.reduce((sum, partition) => sum + (partition.lag ?? 0), 0);
    found.push(
      item(
        'warn',
        `${name} paused`,
        [subject, `has been paused${lasting(paused[0].since)}, with ${count(unread, 'message')} unread.`],
        null,
        queueButtons(queue).resume,
      ),
    );
  }
  return found;
}

/**
 * One item for each cause, since a broker that is away stops every queue alike.
 * @param {Queue[]} queues
 */
function unreadable(queues) {
  return [
    ...Map.groupBy(
      queues.filter((queue) => queue.error),
      (queue) => queue.error ?? '',
    ),
  ].map(([error, alike]) => {
    const words = [AND.format(alike.map((queue) => queue.name)), 'cannot be read.'];
    return item('bad', error, words, sentence(error), go('See the instances', '/instances'));
  });
}

/** @param {Endpoint} endpoint */
function ofEndpoint(endpoint) {
  const { name, state, since, reason, queues } = endpoint;
  const words = `has been ${state}${lasting(since)}. Messages for it from ${AND.format(queues)} wait, and use no tries.`;
  const [tone, detail, action] =
    state === 'down'
      ? ['bad', reason, go('See the end points', '/endpoints')]
      : ['warn', null, endpointButton(endpoint)];
  return item(tone, `end point ${name}`, [`End point ${name}`, words], detail, action);
}

/** @param {Source} source */
function ofSource(source) {
  const { name, state, since, reason, parked } = source;
  const subject = `Source ${name}`;
  const found = [];
  if (state === 'paused')
    found.push(
      item('warn', `source ${name}`, [subject, `has been paused${lasting(since)}.`], null, sourceButton(source)),
    );
  if (state === 'error' || state === 'blocked')
    found.push(item('bad', `source ${name}`, [subject, `has had a fault${lasting(since)}.`], sentence(reason ?? '')));
  const held = go('See them', link('/parked', { queue: name, status: 'hold' }));
  if (parked.hold)
    found.push(
      item('bad', `source ${name} held`, [subject, `has ${count(parked.hold, 'message')} on hold.`], null, held),
    );
  return found;
}

/** @param {Alert} alert @param {Queue[]} queues */
function ofAlert({ id, kind, subject, message, queue: name }, queues) {
  const queue = queues.find((queue) => queue.name === name);
  const partition = queue?.partitions.find((partition) => partition.instance === subject);
  if (kind === 'records_lost' && partition?.state === 'error') return null;
  const buttons = queue && partition && queueButtons(queue, partition.partition);
  const action =
    (kind === 'message_unavailable' && buttons?.holdNext) || (kind === 'retention_closing' && buttons?.run);
  const words = `${ALERTS[kind] ?? 'needs a look'}.`;
  return item(
    'bad',
    `alert ${id}`,
    [subject, words],
    sentence(message.replace(`${subject}: `, '')),
    action,
    queue && go('See the queue', `/queues/${name}`),
  );
}

/** @param {Queue[]} queues @param {Endpoint[]} endpoints @param {Source[]} sources @param {Alert[]} alerts */
export async function attention(queues, endpoints, sources, alerts) {
  let reads = 0;
  const found = await Promise.all([
    ...unreadable(queues),
    ...endpoints.filter((endpoint) => endpoint.state !== 'up' && endpoint.queues.length).map(ofEndpoint),
    ...queues.flatMap((queue) => ofQueue(queue, () => reads++ < BLOCKERS_READ)),
    ...sources.flatMap(ofSource),
    ...alerts.filter((alert) => !SHOWN_ELSEWHERE.includes(alert.kind)).map((alert) => ofAlert(alert, queues)),
  ]);
  const items = found
    .filter((one) => one !== null)
    .sort((a, b) => +b.classList.contains('bad') - +a.classList.contains('bad'));
  const calm = item('good', 'calm', ['Nothing needs you.', 'No message is on hold, and no queue is stuck.']);
  return h('section.card', h('header', h('h2', 'Needs attention')), h('ul.attention', items.length ? items : calm));
}
