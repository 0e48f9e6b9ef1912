// Says what becomes of retried messages, and keeps that true for as long as the notice is on the page.

import { post } from './api.js';
import { notify, refresh } from './dom.js';
import { number } from './words.js';

/** The most ids that the service reports on at once. */
const FOLLOWED = 5000;
const FIRST_PAUSE_MS = 300;
const PAUSE_MS = 2000;

/** @param {Answer<'post', '/parked/outcomes'>} seen */
function tally(seen) {
  /** @type {[number, string][]} */
  const parts = [
    [seen.delivered, 'delivered'],
    [seen.failed, 'failed again'],
    [seen.behind, 'waiting behind an earlier message'],
    [seen.deleted, 'deleted'],
    [seen.pending.length, 'not sent yet'],
  ];
  const told = parts.filter(([many]) => many).map(([many, what]) => `${number(many)} ${what}`);
  return told.join(', ') || 'None is parked any more';
}

/**
 * It ends when all are delivered, or the notice is dismissed or replaced.
 * @param {number[]} ids
 * @param {Child} opening
 * @param {Child} [closing]
 */
export async function follow(ids, opening, closing) {
  const [followed, outcome] = [ids.slice(0, FOLLOWED), new Text()];
  const scope = ids.length > FOLLOWED ? `Of the first ${number(FOLLOWED)}: ` : '';
  notify([opening, ' ', outcome, closing && [' ', closing]], true);
  for (let pause = FIRST_PAUSE_MS; ; ) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (!outcome.isConnected) return;
    if (document.hidden) continue;
    const began = performance.now();
    const seen = await post('/parked/outcomes', { ids: followed }).catch(() => null);
    pause = Math.min(2 * pause, Math.max(PAUSE_MS, 10 * (performance.now() - began)));
    const text = seen ? `${scope}${tally(seen)}.` : 'The outcome cannot be read just now.';
    if (text === outcome.data) continue;
    outcome.data = text;
    if (!seen || seen.pending.length) continue;
    refresh();
    if (!(seen.failed + seen.behind + seen.deleted)) return;
  }
}
