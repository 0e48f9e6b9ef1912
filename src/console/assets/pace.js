// An end point's last quarter of an hour: bars for the requests in flight, and lines for their limit and the reply time.

import { h } from './dom.js';
import { number } from './words.js';

const [HEIGHT, SLOTS, SLOT_MS, STEP] = [48, 90, 10_000, 3];

/** @param {Maybe<number>} milliseconds */
const replyTime = (milliseconds) =>
  milliseconds == null ? 'no reply' : `replies in ${number(Number(milliseconds.toPrecision(2)))} ms`;

/** @param {PacePoint[]} points */
export function paceChart(points) {
  const latest = points.at(-1);
  if (!latest) return h('span.muted', 'Nothing was sent.');
  const end = Math.max(Math.floor(Date.now() / SLOT_MS), Date.parse(latest.at) / SLOT_MS);
  /** @param {PacePoint} point */
  const left = ({ at }) => (SLOTS - 1 - end + Date.parse(at) / SLOT_MS) * STEP;
  const [mostRequests, slowest] = [
    Math.max(...points.map(({ limit, in_flight: flying }) => Math.max(limit ?? 0, flying))),
    Math.max(...points.map(({ reply_ms: time }) => time ?? 0)),
  ];
  /** @param {number} value @param {number} peak */
  const top = (value, peak) => HEIGHT - 1 - (value / (peak || 1)) * (HEIGHT - 3);
  const bars = points.map((point) => {
    const y = top(point.in_flight, mostRequests);
    return h(`rect.${point.throttled ? 'throttled' : 'delivered'}`, {
      x: left(point),
      width: STEP - 0.5,
      y,
      height: HEIGHT - y,
    });
  });
  /** @param {'limit' | 'reply_ms'} key @param {number} peak */
  function line(key, peak) {
    const steps = points.map((point, at) => {
      const [value, before] = [point[key], points[at - 1]];
      const isJoined = before?.[key] != null && left(before) + STEP === left(point);
      return value == null ? '' : `${isJoined ? 'L' : 'M'}${left(point)} ${top(value, peak).toFixed(1)}h${STEP}`;
    });
    return h(`path.${key}`, { d: steps.join('') });
  }
  const summary = `${number(latest.in_flight)} in flight${latest.limit ? ` of ${number(latest.limit)}` : ''}, ${replyTime(latest.reply_ms)}`;
  const label = `Last ${summary}. At most ${number(mostRequests)} at once; at the slowest, ${replyTime(slowest)}`;
  const attributes = {
    viewBox: `0 0 ${SLOTS * STEP} ${HEIGHT}`,
    preserveAspectRatio: 'none',
    role: 'img',
    'aria-label': label,
  };
  const base = h('rect', { x: 0, y: HEIGHT - 1, width: SLOTS * STEP, height: 1 });
  return h(
    'div',
    { title: label },
    h('svg.chart', attributes, base, bars, line('limit', mostRequests), line('reply_ms', slowest)),
    h('small', summary),
  );
}

export const paceLegend = () =>
  h(
    'span.legend',
    h('span.delivered', 'In flight'),
    h('span.throttled', 'Throttled'),
    h('span.limit', 'Limit'),
    h('span.reply_ms', 'Reply time'),
  );
