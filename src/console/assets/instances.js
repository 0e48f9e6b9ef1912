// Every queue's instances, or one queue's with their runs: when they fire, where they run, and their controls.

import { isPausedItself, queueButtons } from './actions.js';
import { get, list } from './api.js';
import { card, empty, fill, h, heading, here, link, live, main, pager, query, reads, table } from './dom.js';
import { go, remedyButton, remedyHint } from './remedy.js';
import { searchField, shortlist } from './shortlist.js';
import { badge, capital, cut, messageLink, number, relative, sentence, span, stamp } from './words.js';

const name = /^\/queues\/(.*)/.exec(here)?.[1] ?? '';

/** @param {string} text */
const schedule = (text) =>
  text === 'always' ? 'Always' : /^(\d+[a-z]+ ?)+$/.test(text) ? `Every ${text}` : h('code', text);

/** @param {Queue} queue @param {Partition[]} partitions @param {number} [only] */
function controls(queue, partitions, only) {
  const { pause, resume, run, seek } = queueButtons(queue, only);
  const working = partitions.filter((one) => one.state !== 'inactive' && !isPausedItself(one));
  const isScheduled = queue.retry_schedule !== 'always' || working.some((one) => one.schedule !== 'always');
  return [partitions.some(isPausedItself) && resume, working.length > 0 && [isScheduled && run, pause], seek];
}

/** @param {Partition} partition */
function why({ state, explanation, remedy, blocked_by: blocker, retry_at: due, until, retention_left_seconds: left }) {
  if (!explanation) return null;
  const text =
    state === 'blocked' && blocker
      ? ['By ', messageLink(blocker, `message ${blocker}`), due && [', which is to be retried at ', stamp(due)]]
      : [
          cut(sentence(explanation) + remedyHint(remedy), name ? 600 : 90),
          until && [' It opens at ', stamp(until), '.'],
        ];
  const isStopped = !['running', 'idle'].includes(state);
  const kept = isStopped && left != null && ` · Kafka keeps what is unread for ${span(left * 1000)}`;
  // Resume is among the queue's controls, or the end point's.
  const button = name && !['resume_queue', 'resume_endpoint'].includes(remedy?.action ?? '') && remedyButton(remedy);
  const elsewhere = name && remedy?.action === 'resume_endpoint' && go('See the end points', '/endpoints');
  return (isStopped || name) && [h('small', text, kept), (button || elsewhere) && h('div.actions', button, elsewhere)];
}

/** @param {Queue} queue */
function instances(queue) {
  const retry = {
    instance: `${queue.name}-retry`,
    schedule: queue.retry_schedule,
    last_run_at: queue.last_retry_at,
    next_run_at: queue.next_retry_at,
  };
  /** @param {(row: Partition) => Child} cell @returns {(row: Partition | typeof retry) => Child} */
  const own = (cell) => (row) => 'state' in row && cell(row);
  /** @type {(Column<Partition | typeof retry> | false)[]} */
  const columns = [
    ['Instance', (row) => h('strong', row.instance), 'first'],
    [
      'State',
      (row) =>
        'state' in row ? [badge(row.state), why(row)] : h('span.muted', `${number(queue.parked.retry)} to retry`),
      'state',
    ],
    ['Schedule', (row) => schedule(row.schedule ?? 'always')],
    ['Last run', (row) => relative(row.last_run_at)],
    ['Next firing', (row) => relative(row.next_run_at)],
    ['Node', own((row) => row.node ?? '–')],
    ['Lag', own((row) => [number(row.lag), name && h('small', `at offset ${row.next_offset ?? '–'}`)]), 'number'],
    name !== '' &&
      queue.partitions.length > 1 && [
        'Actions',
        own((row) => h('div.actions', controls(queue, [row], row.partition))),
        'act',
      ],
  ];
  return table(columns, [...queue.partitions, retry], (row) => row.instance);
}

/** @param {Answer<'get', '/queues/QUEUE/runs'>} page */
function runs(page) {
  /** @param {Run} run */
  const took = (run) => Date.parse(run.finished_at ?? '') - Date.parse(run.started_at);
  /** @type {Column<Run>[]} */
  const columns = [
    ['Instance', (run) => run.instance, 'first'],
    ['Started', (run) => stamp(run.started_at)],
    ['Took', (run) => (!run.finished_at ? badge('running') : took(run) < 1000 ? `${took(run)} ms` : span(took(run)))],
    ['Delivered', (run) => number(run.delivered), 'number'],
    ['Failed', (run) => number(run.failed), 'number'],
  ];
  const none = empty(
    'No runs yet',
    'An instance with a schedule records each of its runs. One that always streams has none.',
  );
  return card(
    'Run history',
    null,
    page.items.length ? table(columns, page.items) : none,
    pager(page.next, 'Earlier runs'),
  );
}

async function one() {
  const [queue, page] = await Promise.all([
    get(`/queues/${name}`),
    get(`/queues/${name}/runs`, { limit: 20, after: query.after }),
  ]);
  /** @param {string} label @param {string} path */
  const to = (label, path) => h('a.button.quiet', { href: link(path, { queue: name }) }, label);
  return [
    heading(
      name,
      `${capital(queue.mode)}, ${queue.direction}, from topic ${queue.topic}`,
      to('Parked messages', '/parked'),
      reads && to('Browse', '/browse'),
      to('Audit', '/audit'),
    ),
    queue.warning && h('p.caution', sentence(queue.warning)),
    card('Instances', controls(queue, queue.partitions), instances(queue)),
    runs(page),
  ];
}

async function all() {
  /** @param {Queue} queue */
  const more = (queue) => h('a.button.quiet', { href: `/queues/${queue.name}` }, 'Partitions and runs');
  const { shown, rest } = shortlist(await list('/queues'));
  const cards = shown.map((queue) =>
    card(queue.name, [more(queue), controls(queue, queue.partitions)], h('div.even', instances(queue))),
  );
  return [shown.length ? cards : h('div.card', empty('No queue matches')), rest];
}

fill(
  main,
  !name &&
    heading(
      'Instances',
      'Each partition has an instance that reads it, and each queue one that retries.',
      searchField(),
    ),
  live(name ? one : all),
);
