// What needs a person, in plain words, each with the button that deals with it.

import { blockerOf, endpointButton, isPausedItself, queueButtons } from './actions.js';
import { h, link, refresh } from './dom.js';
import { go, remedyButton, remedyHint } from './remedy.js';
import { isSearching, matches } from './shortlist.js';
import { age, count, cut, names, number, sentence, sides, stamp } from './words.js';

/** In the order in which they are shown. @type {Record<Alert['kind'], string>} */
const ALERTS = {
  records_lost: 'has lost messages to Kafka’s retention',
  retention_closing: 'may lose unread messages to Kafka’s retention',
  database_down: 'cannot use its database',
  configuration_refused: 'still runs its former configuration',
  seek_needed: 'waits for a seek',
  queue_error: 'has a fault',
  limit_reached: 'has reached a limit',
  instance_not_running: 'is not running',
  endpoint_down: 'was down when it was last tried',
  interface_silent: 'has an interface that has gone silent',
  partition_blocked: 'is blocked by a message',
  message_unavailable: 'has a message that keeps finding its end point unavailable',
  lane_stopped: 'has a lane that has been stopped for over an hour',
  messages_failing: 'has messages that fail and are retried without limit',
  messages_held: 'has messages that have failed',
};
/** @type {Alert['kind'][]} */
const GRAVEST = ['records_lost', 'retention_closing', 'database_down'];
const SHOWN = 8;
let showsAll = false;

/** @param {Maybe<string>} since */
const lasting = (since) => (since ? ` for ${age(since)}` : '');
/** @param {{ explanation?: Maybe<string>, remedy?: Maybe<Remedy> }} stopped */
const explained = ({ explanation, remedy }) => sentence(explanation ?? '') + remedyHint(remedy);

/**
 * @param {string} tone
 * @param {string} key
 * @param {Child[]} words
 * @param {Maybe<string>} [detail]
 * @param {...Child} buttons
 */
function item(tone, key, [subject, predicate], detail, ...buttons) {
  const text = h('div', h('p', h('strong', subject), ' ', predicate), detail && h('p.detail', cut(detail, 500)));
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
  return item(
    retrying ? 'warn' : 'bad',
    partition.instance,
    [name, words],
    message?.error ?? explained(partition),
    remedyButton(partition.remedy),
  );
}

/** @param {Queue} queue @param {() => boolean} mayRead */
function ofQueue(queue, mayRead) {
  const [name, parked] = [queue.name, link('/parked', { queue: queue.name })];
  const found = [];
  for (const partition of queue.partitions.filter(({ cause }) => cause === 'message_failed')) {
    found.push(blocked(partition, queue.partitions.length === 1 ? name : partition.instance, mayRead()));
  }
  const full = queue.partitions.find(({ cause }) => cause === 'queue_full');
  if (full) {
    const words = [name, 'has no room for more parked messages, and has stopped reading.'];
    found.push(item('bad', `${name} full`, words, explained(full), remedyButton(full.remedy)));
  }
  const refused = queue.partitions.find(({ cause }) => cause === 'message_unavailable');
  if (refused) {
    const words = [refused.instance, 'has a message that its end point keeps turning away.'];
    found.push(item('warn', `${name} unavailable`, words, explained(refused), remedyButton(refused.remedy)));
  }
  if (queue.parked.hold && found.length === Number(Boolean(refused))) {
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

/** One item for each cause, since a broker or a database that is away stops every queue alike. @param {Queue[]} queues */
function stopped(queues) {
  const all = queues.flatMap((queue) => {
    const failed = queue.partitions.filter(
      ({ state, cause }) => state === 'error' || cause === 'configuration_differs',
    );
    // This node cannot read a topic whose partitions others work.
    const own =
      failed.length || !queue.error
        ? failed
        : [{ ...queue.partitions[0], instance: queue.name, explanation: queue.error, remedy: null, since: null }];
    return own.map((partition) => ({ queue, partition }));
  });
  const alike = Map.groupBy(all, ({ partition }) => JSON.stringify([partition.explanation, partition.remedy]));
  return [...alike].map(([key, same]) => {
    const byQueue = [...Map.groupBy(same, ({ queue }) => queue)];
    const subjects = byQueue.flatMap(([queue, own]) =>
      own.length === queue.partitions.length ? queue.name : own.map(({ partition }) => partition.instance),
    );
    const [{ queue, partition }] = same;
    const words = [names(subjects), `${subjects.length > 1 ? 'have' : 'has'} been stopped${lasting(partition.since)}.`];
    const page =
      byQueue.length > 1 ? go('See the instances', '/instances') : go('See the queue', `/queues/${queue.name}`);
    return item(
      partition.cause === 'records_lost' ? 'bad.grave' : 'bad',
      key,
      words,
      explained(partition),
      remedyButton(partition.remedy) || page,
    );
  });
}

/** @param {Endpoint} endpoint */
const isClosed = ({ state }) => state === 'down' || state === 'paused';

/** @param {Endpoint} endpoint */
function ofEndpoint(endpoint) {
  const { name, state, since, reason, queues } = endpoint;
  const tried = state === 'down' && !endpoint.is_probed && endpoint.last_tried_at;
  const words = [
    `has been ${state}${lasting(since)}${tried ? `, as of its last try ${age(tried)} ago` : ''}`,
    endpoint.until && [', until ', stamp(endpoint.until)],
    `. Messages for it from ${names(queues)} wait, and use no tries.`,
  ];
  const [tone, detail, action] =
    state === 'down'
      ? ['bad', reason, go('See the end points', '/endpoints')]
      : ['warn', null, endpointButton(endpoint)];
  return item(tone, `end point ${name}`, [`End point ${name}`, words], detail, action);
}

/** @param {Endpoint} endpoint */
function ofValues({ name, troubled_values: troubled = [] }) {
  const down = troubled.filter(({ state }) => state === 'down');
  if (!down.length) return null;
  const words = `is down for ${names(down.map(({ value }) => value || '(no value)'))}. Their messages wait, and the others go on.`;
  return item(
    'warn',
    `values of ${name}`,
    [`End point ${name}`, words],
    down[0].reason,
    go('See the end points', '/endpoints'),
  );
}

/** A closed window is planned, so it needs no one. @param {Endpoint} endpoint */
function closedUntil({ name, state, until }) {
  const words = ['is closed', until && [' until ', stamp(until)], '. Its messages wait, and use no tries.'];
  return state === 'closed' && item('good', `${name} closed`, [`End point ${name}`, words]);
}

/** @param {Source} source */
function ofSource(source) {
  const { name, state, since, remedy, parked } = source;
  const subject = `Source ${name}`;
  const found = [];
  if (state === 'paused')
    found.push(
      item('warn', `source ${name}`, [subject, `has been paused${lasting(since)}.`], null, remedyButton(remedy)),
    );
  if (state === 'error' || state === 'blocked')
    found.push(
      item(
        'bad',
        `source ${name}`,
        [subject, `has had a fault${lasting(since)}.`],
        explained(source),
        remedyButton(remedy),
      ),
    );
  const held = go('See them', link('/parked', { queue: name, status: 'hold' }));
  if (parked.hold)
    found.push(
      item('bad', `source ${name} held`, [subject, `has ${count(parked.hold, 'message')} on hold.`], null, held),
    );
  return found;
}

/** @typedef {{ queues: Queue[], endpoints: Endpoint[], sources: Source[] }} Standing */

/** Whether the item of its queue, source or end point says the same. @param {Alert} alert @param {Standing} standing */
function isRepeat({ kind, subject, queue: name }, { queues, endpoints, sources }) {
  const [queue, source] = [queues.find((it) => it.name === name), sources.find((it) => it.name === name)];
  const partition = queue?.partitions.find(({ instance }) => instance === subject);
  switch (kind) {
    case 'messages_held':
      return Boolean((queue ?? source)?.parked.hold);
    case 'partition_blocked':
      return partition?.cause === 'message_failed';
    case 'message_unavailable':
      return partition?.cause === 'message_unavailable';
    case 'records_lost':
      return partition?.cause === 'records_lost';
    case 'seek_needed':
      return partition?.state === 'error';
    case 'queue_error':
      return Boolean(
        queue?.error || queue?.partitions.some(({ state }) => state === 'error') || source?.state === 'error',
      );
    case 'limit_reached':
      return Boolean(queue?.partitions.some(({ cause }) => cause === 'queue_full') || source?.state === 'blocked');
    case 'endpoint_down':
      return endpoints.some(
        (it) => it.name === subject && (isClosed(it) || it.troubled_values?.some(({ since }) => since)),
      );
    default:
      return false;
  }
}

/** `alike` are about the kinds of error of one queue, if there are several. @param {Alert[]} alike @param {Queue[]} queues */
function ofAlerts(alike, queues) {
  const [{ id, kind, subject, explanation, remedy, queue: name }] = alike;
  const queue = queues.find((queue) => queue.name === name);
  const partition = queue?.partitions.find((partition) => partition.instance === subject);
  const controls = kind === 'retention_closing' && queue && partition && queueButtons(queue, partition.partition);
  const run = controls && (isPausedItself(partition) ? controls.resume : partition.state === 'idle' && controls.run);
  const detail = explained({ explanation: explanation?.replace(`${subject}: `, ''), remedy });
  const words = [subject.split('/')[0], `${ALERTS[kind] ?? 'needs a look'}.`];
  const page =
    kind === 'interface_silent'
      ? go('See the systems', '/systems')
      : queue
        ? go('See the queue', `/queues/${name}`)
        : kind === 'endpoint_down' && go('See the end points', '/endpoints');
  const review = alike.length > 1 && go('Review the errors', link('/parked', { queue: name }));
  return item(
    GRAVEST.includes(kind) ? 'bad.grave' : 'bad',
    `alert ${id}`,
    words,
    detail,
    review || remedyButton(remedy),
    run,
    page,
  );
}

/** @param {Alert[]} alerts @param {Standing} standing */
function ofAllAlerts(alerts, standing) {
  const kinds = Object.keys(ALERTS);
  const news = alerts
    .filter((alert) => !isRepeat(alert, standing))
    .sort((a, b) => kinds.indexOf(a.kind) - kinds.indexOf(b.kind));
  const alike = Map.groupBy(news, ({ id, kind, queue, remedy }) =>
    remedy?.action === 'review_errors' ? `${kind} ${queue}` : id,
  );
  return [...alike.values()].map((same) => ofAlerts(same, standing.queues));
}

/** What may need no one, but is not all well either. @param {Queue[]} queues */
function doubts(queues) {
  const unowned = queues.filter(({ partitions }) =>
    partitions.some(({ state, cause }) => state === 'unassigned' && cause !== 'configuration_differs'),
  );
  const words = [
    names(unowned.map(({ name }) => name)),
    `${unowned.length > 1 ? 'have' : 'has'} a partition that no node is working.`,
  ];
  const warned = Map.groupBy(
    queues.filter(({ warning }) => warning),
    ({ warning }) => warning ?? '',
  );
  return [
    unowned.length ? item('warn', 'unassigned', words, null, go('See the instances', '/instances')) : null,
    ...[...warned].map(([warning, alike]) =>
      item(
        'warn',
        warning,
        [names(alike.map(({ name }) => name)), `${alike.length > 1 ? 'have' : 'has'} a warning.`],
        sentence(warning),
        go('See the queue', `/queues/${alike[0].name}`),
      ),
    ),
  ];
}

/** These need no one, so they come after all else. @param {Queue | Source} one */
function dueLater(one) {
  const { name, timed_retries: timed } = one;
  if (!timed) return null;
  const behind = 'partitions' in one ? one.partitions.filter(({ cause }) => cause === 'retry_timed') : [];
  const words = [
    `has ${count(timed.count, 'message')} to be retried `,
    timed.first_at === timed.last_at
      ? ['at ', stamp(timed.first_at)]
      : ['from ', stamp(timed.first_at), ' to ', stamp(timed.last_at)],
    behind.length ? `. Until then nothing moves in ${names(behind.map(({ instance }) => instance))}.` : '.',
  ];
  return item(
    'good',
    `${name} timed`,
    [name, words],
    null,
    go('See them', link('/parked', { queue: name, status: 'retry' })),
  );
}

/** @param {(Queue | Source)[]} all */
function calm(all) {
  const retrying = all.reduce((sum, { parked, timed_retries: timed }) => sum + parked.retry - (timed?.count ?? 0), 0);
  const rest = retrying
    ? `No message is on hold. ${count(retrying, 'message')} failed, and will be tried again.`
    : 'No message is on hold, and no queue is stuck.';
  return item('good', 'calm', [isSearching() ? 'Nothing that matches needs you.' : 'Nothing needs you.', rest]);
}

/** @param {ClusterNode[]} nodes */
function ofNodes(nodes) {
  const digests = sides(nodes, 'digest');
  return digests
    ? item(
        'warn',
        'nodes',
        ['The nodes', 'do not all run the same configuration.'],
        `${digests}.`,
        go('See the nodes', '/nodes'),
      )
    : null;
}

/** A search narrows it too. @param {{ queues: Queue[], endpoints: Endpoint[], sources: Source[], alerts: Alert[], nodes: ClusterNode[] }} all */
export async function attention({ endpoints, alerts, nodes, ...all }) {
  const queues = all.queues.filter(({ name, topic }) => matches(name, topic));
  const sources = all.sources.filter(({ name }) => matches(name));
  const chosen = new Set([...queues, ...sources].map(({ name }) => name));
  let reads = 0;
  const found = await Promise.all([
    ...ofAllAlerts(
      alerts.filter(({ queue }) => !queue || chosen.has(queue) || !isSearching()),
      { queues, endpoints, sources },
    ),
    ofNodes(nodes),
    ...stopped(queues),
    ...endpoints
      .filter((endpoint) => isClosed(endpoint) && endpoint.queues.some((name) => chosen.has(name)))
      .map(ofEndpoint),
    ...endpoints
      .filter((endpoint) => !isClosed(endpoint) && endpoint.queues.some((name) => chosen.has(name)))
      .map(ofValues),
    ...queues.flatMap((queue) => ofQueue(queue, () => reads++ < SHOWN)),
    ...sources.flatMap(ofSource),
    ...doubts(queues),
  ]);
  /** @param {HTMLElement} one */
  const rank = (one) => ['grave', 'bad', 'warn'].findIndex((tone) => one.classList.contains(tone));
  const items = found.filter((one) => one !== null).sort((a, b) => rank(a) - rank(b));
  const shown = showsAll ? items : items.slice(0, SHOWN);
  function onclick() {
    showsAll = true;
    refresh();
  }
  const rest =
    shown.length < items.length &&
    h(
      'footer.actions',
      h('button.quiet', { type: 'button', onclick }, `Show ${number(items.length - shown.length)} more`),
    );
  const list = h(
    'ul.attention',
    items.length ? shown : calm([...queues, ...sources]),
    [...[...queues, ...sources].map(dueLater), ...endpoints.map(closedUntil)]
      .filter(Boolean)
      .slice(0, showsAll ? undefined : SHOWN),
  );
  return chosen.size + items.length > 0 && h('section.card', h('header', h('h2', 'Needs attention')), list, rest);
}
