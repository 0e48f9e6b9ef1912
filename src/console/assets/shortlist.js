// Keeps a page of hundreds of queues short: a search by name, trouble first, and the rest on request.

import { field, h, link, query, refresh } from './dom.js';
import { number, stateOf, urgency } from './words.js';

const SHOWN = 25;
const TYPING_PAUSE_MS = 150;
let [words, showsAll, timer] = [wordsOf(query.search ?? ''), false, 0];

/** @param {string} text */
function wordsOf(text) {
  return text
    .toLowerCase()
    .split(/[\s*]+/)
    .filter(Boolean);
}

/** Whether each word of the search is in one of `names`. @param {...string} names */
export const matches = (...names) => words.every((word) => names.some((name) => name.toLowerCase().includes(word)));
export const isSearching = () => words.length > 0;

/** The search is kept in the page's address, so that a view can be bookmarked. */
export function searchField(label = 'Find a queue or topic') {
  const input = h('input', { type: 'search', name: 'search', autocomplete: 'off', value: query.search });
  input.oninput = () => {
    [words, showsAll] = [wordsOf(input.value), false];
    history.replaceState(null, '', link(location.pathname, { search: input.value.trim() }));
    clearTimeout(timer);
    timer = setTimeout(refresh, TYPING_PAUSE_MS);
  };
  return h('div', { role: 'search' }, field(label, input));
}

/** Lower is more pressing. Queues that are alike keep the configuration's order. @param {Queue} queue */
function rank(queue) {
  const state = stateOf(queue);
  if (!['running', 'idle', 'inactive'].includes(state)) return urgency(state);
  const [{ hold, retry }, calm] = [queue.parked, urgency('running')];
  return calm + [hold > 0, retry > 0, Boolean(queue.warning), state !== 'inactive', true].indexOf(true);
}

/** The queues to draw, and a line about those that are left out. @param {Queue[]} queues */
export function shortlist(queues) {
  const found = queues.filter((queue) => matches(queue.name, queue.topic)).sort((a, b) => rank(a) - rank(b));
  const shown = showsAll ? found : found.slice(0, SHOWN);
  function onclick() {
    showsAll = true;
    refresh();
  }
  const rest =
    shown.length < found.length &&
    h(
      'footer.actions',
      h('span.muted', `${number(shown.length)} of ${number(found.length)} queues, the most pressing first.`),
      h('button.quiet', { type: 'button', onclick }, 'Show all'),
    );
  return { shown, rest };
}
