// The first page: what needs a person, then how every queue stands.

import { sourceButton } from './actions.js';
import { list } from './api.js';
import { attention } from './attention.js';
import { chart, legend } from './chart.js';
import { card, fill, h, heading, link, live, main, table } from './dom.js';
import { badge, capital, number, queueLink, stateOf } from './words.js';

const nought = () => h('span.muted', '0');

/** @param {keyof Queue['parked']} status @returns {(queue: Queue | Source) => Child} */
const parked = (status) => (queue) => {
  const many = queue.parked[status];
  return many ? h('a', { href: link('/parked', { queue: queue.name, status }) }, number(many)) : nought();
};

/** @param {Rates} rates */
function rate({ delivered_per_second: rate }) {
  if (!rate) return nought();
  return rate < 1 ? `${Math.round(rate * 60)}/min` : `${number(Number(rate.toPrecision(rate < 10 ? 2 : 3)))}/s`;
}

/** @param {Queue[]} queues @param {Rates[]} rates */
function queueTable(queues, rates) {
  /** @param {Queue} queue */
  const ratesOf = (queue) =>
    rates.find((rates) => rates.queue === queue.name) ?? {
      queue: queue.name,
      since: '',
      delivered_per_second: 0,
      minutes: [],
    };
  /** @type {Column<Queue>[]} */
  const columns = [
    [
      'Queue',
      (queue) => [h('strong', queueLink(queue.name)), h('small', `${capital(queue.mode)}, ${queue.direction}`)],
      'first',
    ],
    ['State', (queue) => badge(stateOf(queue))],
    ['Lag', (queue) => (queue.lag === 0 ? nought() : number(queue.lag)), 'number'],
    ['Rate', (queue) => rate(ratesOf(queue)), 'number'],
    ['On hold', parked('hold'), 'number'],
    ['Retrying', parked('retry'), 'number'],
    ['Waiting', parked('waiting'), 'number'],
    ['Last hour', (queue) => chart(ratesOf(queue)), 'hour'],
  ];
  return card(
    'Queues',
    legend(),
    table(columns, queues, (queue) => queue.name),
  );
}

/** @param {Source[]} sources */
function sourceTable(sources) {
  /** @type {Column<Source>[]} */
  const columns = [
    ['Source', ({ name, type }) => [h('strong', name), h('small', type)], 'first'],
    ['State', ({ state }) => badge(state)],
    ['Route', ({ from, to }) => `From ${from} to ${to}`, 'wide'],
    ['Taken', ({ taken }) => number(taken), 'number'],
    ['On hold', parked('hold'), 'number'],
    ['Actions', (source) => h('div.actions', sourceButton(source)), 'act'],
  ];
  return card(
    'Sources',
    null,
    table(columns, sources, ({ name }) => name),
  );
}

fill(
  main,
  heading('Overview'),
  live(async () => {
    const [queues, rates, endpoints, sources, alerts] = await Promise.all([
      list('/queues'),
      list('/rates'),
      list('/endpoints'),
      list('/sources'),
      list('/alerts'),
    ]);
    return [
      await attention(queues, endpoints, sources, alerts),
      queues.length > 0 && queueTable(queues, rates),
      sources.length > 0 && sourceTable(sources),
    ];
  }),
);
