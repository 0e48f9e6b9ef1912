// A queue's last hour: one bar for each minute, with the failed tries on top.

import { h } from './dom.js';
import { number } from './words.js';

const HEIGHT = 40;

/** @param {Rates} rates */
export function chart({ minutes }) {
  const peak = Math.max(...minutes.map(({ delivered, failed }) => delivered + failed));
  // A single failure among thousands must still show.
  /** @param {number} tries */
  const height = (tries) => (tries ? Math.max(1.5, (tries / peak) * (HEIGHT - 2)) : 0);
  const bars = minutes.map(({ delivered, failed }, minute) => {
    /** @param {string} kind @param {number} top @param {number} height */
    const bar = (kind, top, height) =>
      height > 0 && h(`rect.${kind}`, { x: minute * 4, width: 3, y: HEIGHT - top, height });
    const [good, bad] = [height(delivered), height(failed)];
    return [bar('none', 1, good + bad ? 0 : 1), bar('delivered', good, good), bar('failed', good + bad, bad)];
  });
  /** @param {'delivered' | 'failed'} kind */
  const total = (kind) => number(minutes.reduce((sum, minute) => sum + minute[kind], 0));
  const summary = `${total('delivered')} delivered and ${total('failed')} failed tries in the last hour; at most ${number(peak)} a minute`;
  const drawing = h(
    'svg.chart',
    { viewBox: `0 0 239 ${HEIGHT}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': summary },
    bars,
  );
  return h('div', { title: summary }, drawing);
}

export const legend = () => h('span.legend', h('span.delivered', 'Delivered'), h('span.failed', 'Failed tries'));
