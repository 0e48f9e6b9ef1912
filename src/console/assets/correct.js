// Corrects many messages at once: what to change, a preview of the differences, and then the action.

import { button } from './actions.js';
import { get } from './api.js';
import { confirm, preview, requestFor, timeOf, whenFields } from './bulk.js';
import { ask, noteField } from './dialog.js';
import { field, h, link, operates, select } from './dom.js';
import { matching, previewOf } from './preview.js';
import { count, cut, number } from './words.js';

const TRIAL = 5;
const MOST_CHANGES = 20;

/**
 * One change as it is typed. Without a path it replaces text. `exact` is what the service gave, until it is typed in.
 * @typedef {{ path?: string, was?: string, value?: string, exact?: object }} Draft
 */

/** @param {Draft} draft @param {number} index @param {string} list the id of the suggested paths */
function changeFields({ path = '', was = '', value = '', exact }, index, list) {
  /** @param {string} name @param {string} value @param {Attributes} [more] */
  const input = (name, value, more) => h('input', { name: name + index, value, autocomplete: 'off', ...more });
  const [where, old, next] = [
    input('path', path, { list, placeholder: '$.siteid or //SITEID' }),
    input('was', was),
    input('value', value, { autofocus: Boolean(path) && !index }),
  ];
  const row = h(
    'div.trio',
    field('Field', where, 'Empty replaces text anywhere.'),
    field('Old value', old, 'Empty is any, in a field.'),
    field('New value', next),
  );
  let kept = exact;
  row.addEventListener('input', () => {
    kept = undefined;
  });
  /** @returns {Draft} */
  const read = () => ({ path: where.value.trim(), was: old.value, value: next.value, exact: kept });
  return { row, read };
}

/** @param {Draft} draft */
const changeOf = ({ path, was, value, exact }) =>
  exact ??
  (path
    ? { [path.startsWith('$') ? 'json' : 'xml']: path, set: value, was: was || undefined }
    : { replace: was, with: value });

/** @param {{ json: string } | { xml: string }} selector */
export const pathOf = (selector) => ('json' in selector ? selector.json : selector.xml);

/**
 * The field that a group's errors name with the fewest different values, since an order's number is seldom what is wrong.
 * @param {ErrorGroup} group
 * @returns {Draft[] | undefined}
 */
export function draftsFor({ variables = [] }) {
  const [likely] = variables.filter(({ field }) => field).sort((a, b) => a.distinct - b.distinct);
  return likely?.field ? [{ path: pathOf(likely.field), was: likely.values[0]?.value }] : undefined;
}

/**
 * @param {import('./bulk.js').Scope} scope
 * @param {number} example A message whose fields are suggested.
 * @param {Draft[]} [drafts]
 * @param {boolean} [isComplete] Whether to preview them at once.
 */
export function correct(scope, example, drafts = [{}], isComplete = false) {
  const paths = h('datalist', { id: 'paths' });
  // They only save typing.
  get(`/parked/${example}/fields`).then(
    ({ items }) => {
      const values = new Map(items.map((one) => [one.general_path, one.value]));
      paths.append(...[...values].map(([value, label]) => h('option', { value }, cut(label, 40))));
    },
    () => {},
  );
  const changes = drafts.map((draft, index) => changeFields(draft, index, paths.id));
  const rows = h(
    'div.stack',
    changes.map(({ row }) => row),
  );
  function addChange() {
    if (changes.length === MOST_CHANGES) return;
    const added = changeFields({}, changes.length, paths.id);
    changes.push(added);
    rows.append(added.row);
    added.row.querySelector('input')?.focus();
  }
  /** The preview of what the form now says. @type {BulkResult | null} */
  let shown = null;
  let edits = 0;

  /** @type {import('./dialog.js').Perform} */
  async function perform(values, progress) {
    const typed = changes.map(({ read }) => read()).filter(({ path, was, value }) => path || was || value);
    const limit = values.many === 'trial' ? TRIAL : undefined;
    if (shown) {
      const { selection } = shown;
      shown = null;
      const rest = limit && button('Correct the rest…', () => correct(scope, example, typed, true));
      const request = {
        action: 'edit',
        selection,
        retry: values.when !== 'never',
        at: timeOf(values),
        note: values.note,
      };
      return confirm(request, progress, rest);
    }
    if (!typed.length || typed.some(({ path, was }) => !path && !was))
      throw new Error('Name a field, or give the text to replace as the old value.');
    progress(h('p.muted', 'Reading the messages…'));
    const asked = edits;
    const request = {
      ...requestFor('edit', { ...scope, limit }),
      changes: typed.map(changeOf),
      behind: 'behind' in values,
    };
    const found = await preview(request).finally(() => progress());
    if (asked !== edits) return { again: 'Preview' };
    progress(
      h('div.stack', h('p', h('strong', `${count(found.count, 'message')} would change.`)), previewOf('edit', found)),
    );
    shown = found.count ? found : null;
    return { again: shown ? `Correct ${count(found.count, 'message')}` : 'Preview' };
  }

  /** @param {string} changed @param {() => void} reset */
  function oninput(changed, reset) {
    if (['note', 'when', 'at'].includes(changed)) return;
    [shown, edits] = [null, edits + 1];
    reset();
  }
  const body = [
    scope.filter && matching(scope.filter),
    rows,
    paths,
    h('div', button('Add a change', addChange, 'quiet')),
    h(
      'label.check',
      h('input', { type: 'checkbox', name: 'behind', checked: true }),
      'Also those that wait behind them',
    ),
    h(
      'div.pair',
      field(
        'How many',
        select('many', [
          ['all', 'All that would change'],
          ['trial', `Try the oldest ${TRIAL} first`],
        ]),
      ),
      whenFields('Then', [
        ['now', 'Retry them now'],
        ['at', 'Retry them at a time'],
        ['never', 'Do not retry them'],
      ]),
    ),
    noteField(),
  ];
  const form = ask({ title: 'Correct messages', verb: 'Preview', wide: true, body, perform, oninput });
  if (isComplete) form.requestSubmit();
}

/**
 * After an edit has been delivered: what draws the offer to mend the rest of its error group in the same way, if that would change any.
 * @param {ParkedMessage} message
 */
export async function offerFor({ id, queue, error_group: group }) {
  if (!operates || !group) return null;
  const { changes } = await get(`/parked/${id}/correction`);
  const scope = { filter: { queue, error_group: group } };
  // JavaScript may have rounded it.
  const isInexact = changes.some(
    (one) => 'set' in one && typeof one.set === 'number' && !Number.isSafeInteger(one.set),
  );
  const found = changes.length && !isInexact ? await preview({ ...requestFor('edit', scope), changes }) : null;
  if (!found?.count) return null;
  const drafts = changes.map((change) =>
    'replace' in change
      ? { was: change.replace, value: change.with, exact: change }
      : { path: pathOf(change), was: String(change.was), value: String(change.set), exact: change },
  );
  const values = drafts.map(({ path = 'the text', was }) => `${path.match(/[\p{L}\d_ ]+/gu)?.at(-1)} ${cut(was, 60)}`);
  const more = `${number(found.count)} more in this group ${found.count === 1 ? 'has' : 'have'} ${values.join(' or ')}.`;
  return () =>
    h(
      'div.offer',
      h('p', h('a', { href: link('/parked', scope.filter) }, more), ' Correct them the same way?'),
      button('Correct them…', () => correct(scope, id, drafts, true), 'primary'),
    );
}
