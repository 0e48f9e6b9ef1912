// The first page: what needs a person, then how every queue stands.

import { sourceButton } from './actions.js';
import { list } from './api.js';
import { attention } from './attention.js';
import { chart, legend } from './chart.js';
import { card, empty, fill, h, heading, isLimited, link, live, main, table } from './dom.js';
import { matches, searchField, shortlist } from './shortlist.js';
import { badge, capital, number, queueLink, stateOf } from './words.js';

/** The most queues that are named in a request's address. */
const MOST_NAMED = 50;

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

/** @param {Queue[]} queues @param {Rates[]} rates @param {Child} rest */
function queueTable(queues, rates, rest) {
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
    rest,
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
  heading('Overview', null, searchField()),
  live(async () => {
    const [queues, endpoints, sources, alerts, nodes] = await Promise.all([
      list('/queues'),
      list('/endpoints'),
      list('/sources'),
      list('/alerts', { limit: 1000 }),
      isLimited ? [] : list('/nodes'),
    ]);
    const { shown, rest } = shortlist(queues);
    const only = shown.length <= MOST_NAMED ? shown.map(({ name }) => name).join() : null;
    const [needs, rates] = await Promise.all([
      attention({ queues, endpoints, sources, alerts, nodes }),
      shown.length ? list('/rates', { queues: only }) : [],
    ]);
    const found = sources.filter(({ name }) => matches(name));
    return [
      needs,
      shown.length > 0 && queueTable(shown, rates, rest),
      found.length > 0 && sourceTable(found),
      shown.length + found.length === 0 && h('div.card', empty('No queue or source matches')),
    ];
  }),
);
