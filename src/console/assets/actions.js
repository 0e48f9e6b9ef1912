// The buttons that control queues, end points and sources. A viewer gets none; the service would refuse them anyway.

import { get, post } from './api.js';
import { ask, attempt, noteField } from './dialog.js';
import { controls, field, h, notify, operates } from './dom.js';
import { seek } from './seek.js';
import { fromLocal, stamp } from './words.js';

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, kind = '') =>
  operates && h('button', { type: 'button', class: kind, onclick, 'data-key': label }, label);

/** @type {typeof button} */
export const controlButton = (...rest) => controls && button(...rest);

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
    pause: controlButton('Pause', () =>
      control(
        `Pause ${name}?`,
        'Pause',
        'Nothing is delivered from it until it is resumed. New messages wait in Kafka.',
        `${path}/pause`,
        { partition },
        `Paused ${name}.`,
      ),
    ),
    resume: controlButton('Resume', now('resume', `Resumed ${name}.`)),
    run: controlButton('Run now', now('run', `${name} runs now.`)),
    seek: controlButton('Seek…', () => seek(queue, name, partition, to)),
    holdNext: controlButton('Set the stuck message aside', () =>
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
    return controlButton('Resume', () => attempt(() => post(`${path}/resume`).then(() => notify(`Resumed ${name}.`))));
  return controlButton('Pause', () => pauseEndpoint(name));
}

/** @param {string} name */
function pauseEndpoint(name) {
  const effect = 'No queue sends to it until the pause ends. Its messages wait and use no tries.';
  const input = h('input', { name: 'until', type: 'datetime-local' });
  /** @type {import('./dialog.js').Perform} */
  async function perform({ note, until: local }) {
    const until = fromLocal(local) || undefined;
    await post(`/endpoints/${name}/pause`, { note, until });
    notify([`Paused ${name}`, until && [' until ', stamp(until)], '.']);
  }
  const time = field('Until (optional)', input, 'Your local time. Without it, the pause lasts until someone resumes.');
  ask({ title: `Pause end point ${name}?`, verb: 'Pause', body: [h('p', effect), time, noteField()], perform });
}

/** @param {Source} source */
export function sourceButton({ name, state }) {
  const path = `/sources/${name}`;
  if (state === 'paused')
    return controlButton('Resume', () => attempt(() => post(`${path}/resume`).then(() => notify(`Resumed ${name}.`))));
  const effect = 'It takes nothing until it is resumed. Its messages stay with the broker, or in the folder.';
  return (
    state !== 'inactive' &&
    controlButton('Pause', () =>
      control(`Pause source ${name}?`, 'Pause', effect, `${path}/pause`, {}, `Paused ${name}.`),
    )
  );
}

/**
 * A paused partition may be waiting for its end point instead, which resuming it would not change.
 * @param {Partition} partition
 */
export const isPausedItself = (partition) => partition.cause === 'paused';

/** @param {Partition} partition */
export const blockerOf = (partition) => get(`/parked/${partition.blocked_by}`).catch(() => null);
