// Actions on parked messages. Each is previewed, and the service then acts on what was shown and on nothing else.

import { button } from './actions.js';
import { bulk, post } from './api.js';
import { ask, attempt, noteField } from './dialog.js';
import { field, h, notify, select } from './dom.js';
import { follow } from './follow.js';
import { matching, previewOf } from './preview.js';
import { capital, count, fromLocal, number, stamp, toLocal } from './words.js';

/** @type {Record<string, { from: ParkedMessage['status'][], effect: string }>} */
export const ACTIONS = {
  retry: {
    from: ['retry', 'hold'],
    effect: 'Tries start again. A message still waits its turn behind earlier ones of its lane.',
  },
  hold: {
    from: ['retry', 'waiting'],
    effect: 'A message on hold is not sent until someone retries it, and later ones of its lane wait.',
  },
  delete: {
    from: ['retry', 'hold', 'waiting'],
    effect:
      'A deleted message is never delivered, and those behind it go on without it. It can be reopened for a while.',
  },
  reopen: {
    from: ['deleted'],
    effect: 'A reopened message goes back on hold, outside the order of its lane.',
  },
};
/** @type {Record<string, string>} */
export const DONE = {
  retry: 'Retried',
  hold: 'Held',
  hold_next: 'Set aside',
  delete: 'Deleted',
  reopen: 'Reopened',
  edit: 'Edited',
  undo: 'Undone',
  note: 'Noted',
  assign: 'Assigned',
};
/** @type {Record<string, [noun: string, effect: string]>} */
const UNDOABLE = {
  edit: ['correction', 'Each gets its former payload back as a new revision. One that was on hold is on hold again.'],
  hold: ['hold', 'Each goes back to waiting or retrying, as it was.'],
  delete: [
    'deletion',
    'They come back in order, and the first of each lane is on hold. Later messages of their lanes may have gone meanwhile.',
  ],
};
/** Enough to tell `follow` that there are more than it reports on. */
const IDS_KEPT = 5001;

/** @typedef {{ filter?: Query, messages?: Pick<ParkedMessage, 'id' | 'revision'>[], limit?: number }} Scope */

/** The messages as the page shows them. @param {ParkedMessage[]} messages @returns {Scope} */
export const named = (messages) => ({ messages: messages.map(({ id, revision }) => ({ id, revision })) });

/** @param {object} request */
export const preview = (request) => post('/parked/bulk', { ...request, dry_run: true });

/** The fields for when to retry. `timeOf(values)` reads them. @param {string} label @param {Choice[]} choices */
export function whenFields(label, choices) {
  const morning = new Date();
  morning.setDate(morning.getDate() + 1);
  morning.setHours(6, 0, 0, 0);
  const value = toLocal(morning.toISOString()).slice(0, 16);
  const input = h('input', { name: 'at', type: 'datetime-local', required: true, value });
  const [chooser, time] = [select('when', choices), field('Your local time', input)];
  function showChosen() {
    time.hidden = chooser.value !== 'at';
    input.disabled = time.hidden;
  }
  chooser.onchange = showChosen;
  showChosen();
  return h('div.pair', field(label, chooser), time);
}
/** @param {Values} values */
export const timeOf = ({ at }) => fromLocal(at) || undefined;

/** @param {string} action @param {Maybe<number>} id */
export const undoButton = (action, id) =>
  action in UNDOABLE && id != null && button('Undo…', () => attempt(() => undo(action, id)), 'quiet');

/**
 * @param {{ action: string, retry?: boolean, at?: string }} request
 * @param {Pick<BulkResult, 'count' | 'action_id'> & Partial<BulkResult>} result
 * @param {number[]} ids
 * @param {Child} [offer]
 */
function report({ action, retry, at }, { count: done, left, stopped, action_id: id }, ids, offer) {
  const verb = { edit: 'Corrected', undo: 'Undone for', note: 'Left the note on' }[action] ?? DONE[action];
  const what =
    at && action === 'retry' ? `${count(done, 'message')} will be retried` : `${verb} ${count(done, 'message')}`;
  const asides = [
    stopped && ' It was stopped, and the others are as they were.',
    left?.changed && ` ${number(left.changed)} had changed since the preview, and were left alone.`,
    left?.being_sent && ` ${number(left.being_sent)} were being sent, and were left alone.`,
  ].filter((aside) => typeof aside === 'string');
  const text = [what, at && [action === 'retry' ? ' at ' : ', to be retried at ', stamp(at)], '.', asides];
  const buttons = done > 0 && (offer || action in UNDOABLE) && [offer, undoButton(action, id)];
  if (done && !at && (retry || action === 'retry')) follow(ids, text, buttons);
  else notify([text, ' ', buttons], Boolean(buttons || at || asides.length));
}

/**
 * Acts on a preview's selection, with its progress and a way to stop it, and then says what came of it.
 * @param {{ action: string, selection: Maybe<string>, retry?: boolean, at?: string, note?: string, assignee?: string }} request
 * @param {(...content: Child[]) => void} progress
 * @param {Child} [offer] For the notice.
 */
export async function confirm(request, progress, offer) {
  /** @type {BulkChunk | undefined} */
  let last;
  /** @type {number[]} */
  let ids = [];
  const [bar, told] = [h('progress', { 'aria-label': 'Progress' }), new Text()];
  const stop = button('Stop', () => attempt(() => post(`/actions/${last?.action_id}/stop`)));
  for await (const chunk of bulk(request)) {
    if (!last) progress(bar, h('div.toolbar', told, stop));
    last = chunk;
    if (ids.length < IDS_KEPT) ids = ids.concat(chunk.ids);
    Object.assign(bar, { max: chunk.total, value: chunk.count + chunk.skipped });
    told.data = `${number(chunk.count)} of ${number(chunk.total)}`;
  }
  if (last) report(request, last, ids, offer);
}

/** @param {string} action */
const fieldsOf = (action) => [
  action === 'retry' &&
    whenFields('When', [
      ['now', 'Now'],
      ['at', 'At a time'],
    ]),
  noteField(),
];

/** @param {string} action @param {string} many */
const question = (action, many) => ({
  title: `${capital(action)} ${many}?`,
  verb: capital(action),
  danger: action === 'delete',
});

/** At the revision that the page shows. @param {string} action @param {ParkedMessage} message */
export function actOn(action, { id, revision }) {
  /** @type {import('./dialog.js').Perform} */
  async function perform(values) {
    const at = timeOf(values);
    /** @type {ParkedMessage} */
    const acted = await post(`/parked/${id}/${action}`, { note: values.note, revision, at });
    report({ action, at }, { count: 1, action_id: acted.action_id }, [id]);
  }
  ask({ ...question(action, `message ${id}`), body: [h('p', ACTIONS[action].effect), fieldsOf(action)], perform });
}

/** A request needs a condition. @param {string} action @param {Scope} scope */
export const requestFor = (action, { filter, ...scope }) => ({
  action,
  ...scope,
  filter: filter && (Object.keys(filter).length ? filter : { status: action === 'delete' ? 'retry,hold' : 'open' }),
});

/**
 * @param {string} action
 * @param {Scope} scope
 * @param {(many: string, shown: Child) => Omit<import('./dialog.js').Question, 'perform'>} word
 */
const previewAndAsk = (action, scope, word) =>
  attempt(async () => {
    const found = await preview(requestFor(action, scope));
    if (!found.count) return notify(`None of these messages is in a state that “${action}” applies to.`);
    ask({
      ...word(count(found.count, 'message'), [scope.filter && matching(scope.filter), previewOf(action, found)]),
      perform: ({ note, assignee, ...values }, progress) =>
        confirm({ action, selection: found.selection, at: timeOf(values), note, assignee }, progress),
    });
  });

/** @param {string} action @param {Scope} scope */
export const actOnAll = (action, scope) =>
  previewAndAsk(action, scope, (many, shown) => ({
    ...question(action, many),
    body: [
      scope.limit && h('p', 'These are the oldest of the group. See what becomes of them before you retry the rest.'),
      h('p', ACTIONS[action].effect),
      action === 'delete' &&
        scope.filter &&
        !scope.filter.status &&
        h('p', 'Messages that are only waiting are not counted and not deleted.'),
      shown,
      fieldsOf(action),
    ],
  }));

/** @param {Scope} scope @param {Maybe<string>} [present] */
export const assign = (scope, present) =>
  previewAndAsk('assign', scope, (many, shown) => ({
    title: `Assign ${many}`,
    verb: 'Assign',
    body: [
      field(
        'Assignee',
        h('input', { name: 'assignee', maxlength: 200, value: present ?? 'me' }),
        'A person or a team. “me” is you, and an empty field nobody.',
      ),
      field('Note (optional)', h('input', { name: 'note', maxlength: 2000, autocomplete: 'off' })),
      shown,
    ],
  }));

/** @param {Scope} scope */
export const leaveNote = (scope) =>
  previewAndAsk('note', scope, (many, shown) => ({
    title: `Leave a note on ${many}`,
    verb: 'Save the note',
    body: [field('Note', h('textarea', { name: 'note', maxlength: 2000, rows: 3, required: true })), shown],
  }));

/** @param {string} action @param {number} id */
async function undo(action, id) {
  const [found, [noun, effect]] = [await preview({ action: 'undo', action_id: id }), UNDOABLE[action]];
  if (!found.count)
    return notify(`The ${noun} can be undone for none of its messages: all have been sent or changed since.`);
  ask({
    title: `Undo the ${noun} for ${count(found.count, 'message')}?`,
    verb: 'Undo',
    body: [h('p', effect), previewOf('undo', found), noteField()],
    perform: ({ note }, progress) => confirm({ action: 'undo', selection: found.selection, note }, progress),
  });
}
