// Every alert, the cleared ones too, and whether its notices got out.

import { button } from './actions.js';
import { get, list, post } from './api.js';
import { empty, fill, h, heading, isLimited, link, live, main, notify, pager, query, table } from './dom.js';
import { go, remedyButton, remedyHint } from './remedy.js';
import { capital, queueLink, sentence, stamp } from './words.js';

const showsAll = query.all === 'true';
/** A source has its alerts under its name as a queue does, but no page of its own. @type {Set<string>} */
let sources = new Set();

/** @param {Alert} alert */
function action({ kind, queue, remedy }) {
  if (kind === 'endpoint_down') return go('See the end points', '/endpoints');
  const page =
    queue &&
    (sources.has(queue)
      ? go('See the source', link('/', { search: queue }))
      : go('See the queue', queueLink(queue).href));
  return remedyButton(remedy) || page;
}

/** @param {Alert} alert */
const advice = (alert) => [
  // One that cleared under an earlier release has only its message.
  sentence(alert.explanation ?? alert.message),
  remedyHint(alert.remedy),
  alert.notice_error && h('p.caution', sentence(`not yet sent to ${alert.notice_error}`)),
];

/** @type {Column<Alert>[]} */
const columns = [
  [
    'Alert',
    ({ kind, queue, subject }) => [
      h('strong', capital(kind.replaceAll('_', ' '))),
      h('small', queue && !sources.has(queue) ? queueLink(queue) : (queue ?? subject)),
    ],
    'first',
  ],
  ['What to do', advice, 'wide'],
  ['Opened', (alert) => stamp(alert.opened_at)],
  ['Cleared', (alert) => (alert.cleared_at ? stamp(alert.cleared_at) : h('span.badge.bad', 'Open'))],
  ['Actions', (alert) => !alert.cleared_at && h('div.actions', action(alert)), 'act'],
];

async function test() {
  /** @param {{ recipient: string, error?: Maybe<string>, doubt?: Maybe<string> }} tested */
  const result = ({ recipient, error, doubt }) =>
    sentence(error ? `not sent to ${recipient}: ${error}` : `sent to ${recipient}${doubt ? `, but ${doubt}` : ''}`);
  notify('Sending…', true);
  notify(
    await post('/alerts/test').then(
      ({ items }) => items.map(result).join(' '),
      (error) => error.message,
    ),
    true,
  );
}

const other = h(
  'a.button',
  { href: showsAll ? '/alerts' : '/alerts?all=true' },
  showsAll ? 'Only the open ones' : 'Cleared ones too',
);
fill(
  main,
  heading(
    'Alerts',
    'Conditions that need a person, newest first.',
    other,
    !isLimited && button('Send a test notice', test),
  ),
  live(async () => {
    const [page, own] = await Promise.all([
      get('/alerts', { all: query.all, after: query.after, limit: 50 }),
      list('/sources'),
    ]);
    sources = new Set(own.map(({ name }) => name));
    const none = empty(
      query.after ? 'There are no earlier alerts' : showsAll ? 'There have been no alerts' : 'No alert is open',
    );
    return h(
      'div.card',
      page.items.length ? table(columns, page.items, ({ id }) => id) : none,
      pager(page.next, 'Earlier alerts'),
    );
  }),
);
