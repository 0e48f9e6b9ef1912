// Shows what a bulk action has chosen, before it is confirmed.

import { h } from './dom.js';
import { badge, count, cut, number, stamp } from './words.js';

/** @param {ParkedMessage} message */
export const keyOf = (message) => cut(message.business_key ?? message.key ?? 'No key', 60);

/** Who has it, the latest note, and for a group what is due. @param {ParkedMessage | ErrorGroup} marked */
export function marksOf(marked) {
  const { assignee, note, retry_at: at } = marked;
  const timed = 'timed' in marked && marked.timed;
  const parts = [
    timed && [`${number(timed)} ${timed === 1 ? 'is' : 'are'} due `, stamp(at)],
    assignee && ['Assigned to ', h('strong', assignee)],
    note && `“${cut(note, 200)}”`,
  ].filter(Boolean);
  return (
    parts.length > 0 &&
    h(
      'small',
      parts.map((part, index) => [index > 0 && ' · ', part]),
    )
  );
}

/** @param {Preview['sample'][number]} sampled */
function row({ message, differences }) {
  const changes = differences.map(({ path, before, after }) =>
    h('p.change', path && h('code', path), ' ', h('del', before || '(empty)'), ' → ', h('ins', after || '(empty)')),
  );
  return h(
    'li',
    h('p', h('strong', keyOf(message)), ' ', h('span.muted', `message ${message.id}`), ' ', badge(message.status)),
    changes.length ? changes : message.error && h('small', cut(message.error, 140)),
  );
}

/** What a filter takes, since the form above the list may have been typed in since. @param {Query} filter */
export function matching(filter) {
  const given = Object.entries(filter).filter(([name]) => name !== 'error_group');
  const words = given.map(([name, value]) => `${name.replace('_', ' ')} “${value}”`);
  const all = filter.error_group ? ['this cause', ...words] : words;
  return all.length > 0 && h('p.detail', `Those with ${all.join(', ')}.`);
}

/** @param {string} action @param {BulkResult} result */
export function previewOf(action, { count: total, skipped, preview }) {
  if (!preview) return null;
  const { statuses, behind, unchanged, unreadable, sample, problems } = preview;
  const waiting = action === 'delete' && statuses.waiting;
  /** @type {[number, string][]} */
  const others = [
    [behind, `of them ${behind === 1 ? 'waits' : 'wait'} behind the others`],
    [unchanged, action === 'undo' ? 'cannot be undone, for being sent, changed or purged since' : 'would not change'],
    [unreadable, 'cannot be read or cannot take the change'],
    [skipped, 'will be left alone, for a newer revision or a status that this does not apply to'],
  ];
  const healthy =
    waiting === 1 ? 'has not failed, and is only waiting its turn' : 'have not failed, and are only waiting their turn';
  return [
    waiting && h('p.caution', `${number(waiting)} of them ${healthy}.`),
    others.filter(([many]) => many).map(([many, what]) => h('p', `${number(many)} ${what}.`)),
    sample.length > 0 &&
      h(
        'ul.sample',
        { tabindex: 0, 'aria-label': 'The first of the messages' },
        sample.map(row),
        total > sample.length && h('li.muted', `and ${count(total - sample.length, 'other')}`),
      ),
    problems.map(({ id, problem }) => h('small', `Message ${id}: ${cut(problem, 200)}`)),
  ];
}
