// Names a place in a topic, and moves a queue there: it counts first, and then does just what it counted.

import { post } from './api.js';
import { ask, noteField } from './dialog.js';
import { field, h, notify, problem, select } from './dom.js';
import { capital, count, fromLocal, number } from './words.js';

const COUNT = 'Count the effect';

/**
 * The fields that name a place in a topic. `place(values)` reads them.
 * @param {string} label
 * @param {Choice[]} choices
 * @param {Partial<Values>} [chosen]
 */
export function placeFields(label, choices, { kind = choices[0][0], offset, time } = {}) {
  const inputs = {
    offset: field(
      'Offset',
      h('input', { name: 'offset', inputmode: 'numeric', pattern: '[0-9]+', required: true, value: offset }),
    ),
    time: field(
      'Your local time',
      h('input', { name: 'time', type: 'datetime-local', step: 1, required: true, value: time }),
    ),
  };
  const chooser = select('kind', [...choices, ['time', 'A time'], ['offset', 'An offset']], kind);
  function showChosen() {
    for (const [name, input] of Object.entries(inputs)) {
      input.hidden = name !== chooser.value;
      input.control?.toggleAttribute('disabled', input.hidden);
    }
  }
  chooser.onchange = showChosen;
  showChosen();
  return [field(label, chooser), Object.values(inputs)];
}
/** @param {Values} values */
export const place = ({ kind, offset, time }) => ({ offset, time: fromLocal(time) })[kind] ?? kind;

/** @typedef {Answer<'post', '/queues/QUEUE/seek'>} Effect */

/** @param {Effect} effect @param {number} many */
const messages = (effect, many) => `${effect.upper_bound && many ? 'at most ' : ''}${count(many, 'message')}`;

/** @param {Effect} effect */
const preview = (effect) => [
  h(
    'p.caution',
    `${capital(messages(effect, effect.skipped))} would never be delivered, and ${messages(effect, effect.replayed)} would be delivered again.`,
  ),
  effect.upper_bound && h('p', 'There was too much to read, so offsets were counted, and not each holds a message.'),
  effect.replayed > 0 &&
    h(
      'p',
      'What is delivered from now on is not repeated. To repeat everything in order, pause the queue and count again.',
    ),
];

/** @param {string} name @param {Effect} effect */
function outcome(name, effect) {
  const { skipped, replayed, finished_since: finished, arrived_since: arrived } = effect;
  return [
    `Moved ${name}: ${messages(effect, skipped)} skipped, ${messages(effect, replayed)} to be delivered again.`,
    finished && ` Delivered or parked since the count, and left alone: ${number(finished)}.`,
    arrived && ` Arrived since the count, and not skipped: ${number(arrived)}.`,
  ]
    .filter(Boolean)
    .join('');
}

/** @param {{ name: string }} queue @param {string} name @param {number} [partition] @param {string} [to] */
export function seek(queue, name, partition, to) {
  /** What was counted, until the place is changed. @type {Maybe<string>} */
  let selection;
  let changes = 0;
  /** @type {import('./dialog.js').Perform} */
  async function perform(values, progress) {
    const [request, asked] = [{ to: place(values), partition, note: values.note }, changes];
    const path = /** @type {const} */ (`/queues/${queue.name}/seek`);
    if (!selection) {
      progress(h('p.muted', 'Counting…'));
      const effect = await post(path, { ...request, dry_run: true }).finally(() => progress());
      if (asked !== changes) return { again: COUNT };
      selection = effect.selection;
      progress(preview(effect));
      return { again: 'Seek' };
    }
    try {
      notify(outcome(name, await post(path, { ...request, selection })), true);
    } catch (error) {
      if (error.status !== 409) throw error;
      selection = null;
      progress(problem(error));
      return { again: COUNT };
    }
  }
  /** @param {string} changed @param {() => void} reset */
  function oninput(changed, reset) {
    if (changed === 'note') return;
    [selection, changes] = [null, changes + 1];
    reset();
  }
  /** @type {Choice[]} */
  const choices = [
    ['earliest', 'The earliest message'],
    ['latest', 'The end'],
    ['committed', 'The consumer group’s offset'],
  ];
  const body = [
    h('p', 'Going forward skips messages for good. Going back delivers them again. Parked messages stay as they are.'),
    placeFields('Move to', choices, /^\d+$/.test(to ?? '') ? { kind: 'offset', offset: to } : { kind: to }),
    noteField(),
  ];
  ask({ title: `Move the position of ${name}`, verb: COUNT, danger: true, body, perform, oninput });
}
