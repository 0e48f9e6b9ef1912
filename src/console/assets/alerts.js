// Every alert, the cleared ones too, and whether its notices got out.

import { button } from './actions.js';
import { get, post } from './api.js';
import { empty, fill, h, heading, link, live, main, notify, pager, query, table } from './dom.js';
import { capital, queueLink, sentence, stamp } from './words.js';

/**
 * An alert's text gives commands. This is the page that does the same.
 * @param {Alert} alert
 */
function remedy({ kind, queue, subject }) {
  if (kind === 'endpoint_down') return '/endpoints';
  if (!queue) return null;
  if (kind.startsWith('messages_')) return link('/parked', { queue, error_group: subject.split('/')[1] });
  return ['lane_stopped', 'limit_reached'].includes(kind) ? link('/parked', { queue }) : queueLink(queue).href;
}

/** @param {Alert} alert */
function advice(alert) {
  const [href, unsent] = [!alert.cleared_at && remedy(alert), alert.notice_error];
  return [
    alert.message,
    href && h('p', h('a', { href }, 'Work on it here')),
    unsent && h('p.caution', sentence(`not yet sent to ${unsent}`)),
  ];
}

/** @type {Column<Alert>[]} */
const columns = [
  [
    'Alert',
    ({ kind, queue, subject }) => [
      h('strong', capital(kind.replaceAll('_', ' '))),
      h('small', queue ? queueLink(queue) : subject),
    ],
    'first',
  ],
  ['What to do', advice, 'wide'],
  ['Opened', (alert) => stamp(alert.opened_at)],
  ['Cleared', (alert) => (alert.cleared_at ? stamp(alert.cleared_at) : h('span.badge.bad', 'Open'))],
];

async function test() {
  /** @param {{ recipient: string, error?: Maybe<string> }} tested */
  const result = ({ recipient, error }) =>
    sentence(error ? `not sent to ${recipient}: ${error}` : `sent to ${recipient}`);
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
  { href: query.all ? '/alerts' : '/alerts?all=true' },
  query.all ? 'Only the open ones' : 'Cleared ones too',
);
fill(
  main,
  heading('Alerts', 'Conditions that need a person, newest first.', other, button('Send a test notice', test)),
  live(async () => {
    const page = await get('/alerts', { all: query.all, after: query.after, limit: 50 });
    const none = empty(query.all ? 'There have been no alerts' : 'No alert is open');
    return h(
      'div.card',
      page.items.length ? table(columns, page.items, ({ id }) => id) : none,
      pager(page.next, 'Earlier alerts'),
    );
  }),
);
