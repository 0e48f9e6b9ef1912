// The buttons that change something. A viewer gets none; the service would refuse them anyway.

import { bulk, get, post } from './api.js';
import { ask, attempt, noteField } from './dialog.js';
import { h, notify, operates, refresh } from './dom.js';
import { seek } from './seek.js';
import { capital, count, number } from './words.js';

/** @type {Record<string, { from: ParkedMessage['status'][], done: string, effect: string }>} */
export const ACTIONS = {
  retry: {
    from: ['retry', 'hold'],
    done: 'Retried',
    effect: 'Tries start again now. A message still waits its turn behind earlier ones of its lane.',
  },
  hold: {
    from: ['retry', 'waiting'],
    done: 'Held',
    effect: 'A message on hold is not sent until someone retries it, and later ones of its lane wait.',
  },
  delete: {
    from: ['retry', 'hold', 'waiting'],
    done: 'Deleted',
    effect:
      'A deleted message is never delivered, and those behind it go on without it. It can be reopened for a while.',
  },
  reopen: {
    from: ['deleted'],
    done: 'Reopened',
    effect: 'A reopened message goes back on hold, outside the order of its lane.',
  },
};
/** The most ids that the service reports on at once. */
const FOLLOWED = 5000;
const FOLLOW_MS = 60_000;
let following = 0;

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, kind = '') =>
  operates && h('button', { type: 'button', class: kind, onclick, 'data-key': label }, label);

/**
 * Says what becomes of retried messages, for as long as some are under way.
 * @param {number[]} ids
 * @param {string} opening
 */
export async function follow(ids, opening) {
  const [round, deadline] = [++following, Date.now() + FOLLOW_MS];
  notify(opening, true);
  for (let pause = 300; Date.now() < deadline; pause = Math.min(2 * pause, 2000)) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const seen = await post('/parked/outcomes', { ids: ids.slice(0, FOLLOWED) }).catch(() => null);
    if (!seen || round !== following) return;
    /** @type {[number, string][]} */
    const parts = [
      [seen.delivered, 'delivered'],
      [seen.failed, 'failed again'],
      [seen.behind, 'waiting behind an earlier message'],
      [seen.deleted, 'deleted'],
      [seen.pending.length, 'not sent yet'],
    ];
    const tally = parts
      .filter(([many]) => many)
      .map(([many, what]) => `${number(many)} ${what}`)
      .join(', ');
    notify(`${opening} ${ids.length > FOLLOWED ? `Of the first ${number(FOLLOWED)}: ` : ''}${tally}.`, true);
    if (!seen.pending.length) return refresh();
  }
}

/** @param {string} action @param {number[]} ids @param {number} done */
function report(action, ids, done, aside = '') {
  const text = `${ACTIONS[action].done} ${count(done, 'message')}.${aside}`;
  following++;
  if (action === 'retry' && done) follow(ids, text);
  else notify(text, Boolean(aside));
}

/** @param {string} action @param {string} many */
const question = (action, many) => ({
  title: `${capital(action)} ${many}?`,
  verb: capital(action),
  danger: action === 'delete',
});

/**
 * Those of `messages` that the action applies to.
 * @param {string} action
 * @param {Pick<ParkedMessage, 'id' | 'status'>[]} messages
 */
export function actOn(action, messages) {
  const fitting = messages.filter((message) => ACTIONS[action].from.includes(message.status));
  const left = messages.length - fitting.length;
  /** @type {import('./dialog.js').Perform} */
  async function perform({ note }) {
    /** @type {[number[], Failure[]]} */
    const [done, refusals] = [[], []];
    for (const { id } of fitting)
      await post(`/parked/${id}/${action}`, { note }).then(
        () => done.push(id),
        (error) => refusals.push(error),
      );
    if (!done.length) throw refusals[0];
    report(
      action,
      done,
      done.length,
      refusals.length ? ` ${number(refusals.length)} refused: ${refusals[0].message}` : '',
    );
  }
  const body = [
    h('p', ACTIONS[action].effect),
    left > 0 && h('p', `The other ${number(left)} have a status that this does not apply to.`),
    noteField(),
  ];
  ask({
    ...question(action, messages.length === 1 ? `message ${messages[0].id}` : count(fitting.length, 'message')),
    body,
    perform,
  });
}

/**
 * Counts first, and then acts on no more than it counted.
 * @param {string} action
 * @param {Query} filter
 * @param {number} [limit]
 */
export const actOnAll = (action, filter, limit) => attempt(() => countAndAsk(action, filter, limit));

/** @param {string} action @param {Query} filter @param {number} [limit] */
async function countAndAsk(action, filter, limit) {
  const request = {
    action,
    filter: Object.keys(filter).length ? filter : { status: action === 'delete' ? 'retry,hold' : 'open' },
  };
  const counted = (await post('/parked/bulk', { ...request, limit, dry_run: true })).count;
  if (!counted) return notify(`None of these messages has a status that “${action}” applies to.`);
  /** @type {import('./dialog.js').Perform} */
  async function perform({ note }, progress) {
    /** @type {number[]} */
    let ids = [];
    let last = { count: 0, skipped: 0 };
    for await (const chunk of bulk({ ...request, limit: counted, note })) {
      last = chunk;
      if (ids.length <= FOLLOWED) ids = ids.concat(chunk.ids);
      progress(
        h('progress', { value: last.count + last.skipped, max: chunk.total, 'aria-label': 'Progress' }),
        `${number(last.count)} of ${number(chunk.total)}`,
      );
    }
    report(
      action,
      ids,
      last.count,
      last.skipped ? ` ${number(last.skipped)} were being sent or had changed, and were left alone.` : '',
    );
  }
  const trial =
    limit && h('p', 'These are the oldest of the group. See what becomes of them before you retry the rest.');
  const spared =
    action === 'delete' && !filter.status && h('p', 'Messages that are only waiting are not counted and not deleted.');
  ask({
    ...question(action, count(counted, 'message')),
    body: [trial, h('p', ACTIONS[action].effect), spared, noteField()],
    perform,
  });
}

/**
 * @param {string} title
 * @param {string} verb
 * @param {string} effect
 * @param {string} path
 * @param {object} body
 * @param {string} done
 */
function control(title, verb, effect, path, body, done) {
  ask({
    title,
    verb,
    body: [h('p', effect), noteField()],
    perform: ({ note }) => post(path, { ...body, note }).then(() => notify(done)),
  });
}

/**
 * `partition` is left out for the whole queue.
 * @param {{ name: string }} queue
 * @param {number} [partition]
 * @param {string} [to] Where a seek is advised to go.
 */
export function queueButtons(queue, partition, to) {
  const [name, path] = [partition == null ? queue.name : `${queue.name}-${partition}`, `/queues/${queue.name}`];
  /** @param {string} route @param {string} done */
  const now = (route, done) => () => attempt(() => post(`${path}/${route}`, { partition }).then(() => notify(done)));
  const aside = 'The stuck message is put on hold, where you can read, correct or delete it.';
  return {
    pause: button('Pause', () =>
      control(
        `Pause ${name}?`,
        'Pause',
        'Nothing is delivered from it until it is resumed. New messages wait in Kafka.',
        `${path}/pause`,
        { partition },
        `Paused ${name}.`,
      ),
    ),
    resume: button('Resume', now('resume', `Resumed ${name}.`)),
    run: button('Run now', now('run', `${name} runs now.`)),
    seek: button('Seek…', () => seek(queue, name, partition, to)),
    holdNext: button('Set the stuck message aside', () =>
      control(
        `Set aside the next message of ${name}?`,
        'Set aside',
        aside,
        `${path}/hold-next`,
        { partition },
        'It goes on hold as soon as its try has ended.',
      ),
    ),
  };
}

/** @param {Endpoint} endpoint */
export function endpointButton({ name, state, may_pause: mayPause }) {
  if (!mayPause) return false;
  const path = `/endpoints/${name}`;
  if (state === 'paused')
    return button('Resume', () => attempt(() => post(`${path}/resume`).then(() => notify(`Resumed ${name}.`))));
  const effect = 'No queue sends to it until it is resumed. Its messages wait and use no tries.';
  return button('Pause', () =>
    control(`Pause end point ${name}?`, 'Pause', effect, `${path}/pause`, {}, `Paused ${name}.`),
  );
}

/** @param {Source} source */
export function sourceButton({ name, state }) {
  const path = `/sources/${name}`;
  if (state === 'paused')
    return button('Resume', () => attempt(() => post(`${path}/resume`).then(() => notify(`Resumed ${name}.`))));
  const effect = 'It takes nothing until it is resumed. Its messages stay with the broker, or in the folder.';
  return (
    state !== 'inactive' &&
    button('Pause', () => control(`Pause source ${name}?`, 'Pause', effect, `${path}/pause`, {}, `Paused ${name}.`))
  );
}

/**
 * A paused partition may be waiting for its end point instead, which resuming it would not change.
 * @param {Partition} partition
 */
export const isPausedItself = (partition) => partition.cause === 'paused';

/** @param {Partition} partition */
export const blockerOf = (partition) => get(`/parked/${partition.blocked_by}`).catch(() => null);
