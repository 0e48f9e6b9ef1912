// Numbers, times and states as people say them.

import { h } from './dom.js';

/** @param {Maybe<number>} value */
export const number = (value) => (value == null ? '–' : value.toLocaleString('en-US'));
/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;
/** @param {string} text @param {number} limit */
export const cut = (text, limit) => (text.length > limit ? `${text.slice(0, limit)}…` : text);
/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Any other first word may be a name, whose letter case matters. */
const OPENING =
  /^(the|a|an|it|its|there|this|that|your|no|nothing|in|end|another|message|queue|user|offset|going|paused|waiting|stopped|parked|cannot|could|topic|limit|text) /;

/** The service's text as a sentence. @param {string} text */
export function sentence(text) {
  const opened = OPENING.test(text) ? capital(text) : text;
  return /[.!?]$/.test(opened) ? opened : `${opened}.`;
}

const AND = new Intl.ListFormat('en');
const NAMES_SHOWN = 5;

/** @param {string[]} all */
export const names = (all) =>
  AND.format(
    all.length > NAMES_SHOWN + 1 ? [...all.slice(0, NAMES_SHOWN), `${number(all.length - NAMES_SHOWN)} others`] : all,
  );

/** Says which nodes have which value, if they do not all have one. @param {ClusterNode[]} nodes @param {'digest' | 'version'} key */
export function sides(nodes, key) {
  const groups = [
    ...Map.groupBy(
      nodes.filter((node) => node.live),
      (node) => node[key],
    ),
  ];
  return groups.length > 1
    ? groups.map(([value, alike]) => `${value} on ${names(alike.map(({ name }) => name))}`).join('; ')
    : null;
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return count(bytes, 'byte');
  return bytes < 1 << 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / (1 << 20)).toFixed(1)} MiB`;
}

/** Seconds in the unit, its name, and how many of it are the least worth saying. @type {[number, string, number][]} */
const UNITS = [
  [86_400, 'd', 2],
  [3600, 'h', 2],
  [60, 'min', 1],
];

/** @param {number} milliseconds */
export function span(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const [length, unit] = UNITS.find(([length, , least]) => seconds >= length * least) ?? [1, 's'];
  return `${Math.floor(seconds / length)}\u00a0${unit}`;
}

/** @param {string} time */
export const age = (time) => span(Date.now() - Date.parse(time));

const STAMP = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

/**
 * In the reader's own time zone.
 * @param {Maybe<string>} time
 */
export const stamp = (time) => (time ? h('time', { datetime: time }, STAMP.format(new Date(time))) : '–');

/** @param {Maybe<string>} time */
export function relative(time) {
  if (!time) return '–';
  const ahead = Date.parse(time) - Date.now();
  const text = Math.abs(ahead) < 1500 ? 'now' : ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
  return h('time', { datetime: time, title: STAMP.format(new Date(time)) }, text);
}

/**
 * Between an RFC 3339 time and the value of a `datetime-local` input.
 * @param {string} time
 */
export function toLocal(time) {
  const date = new Date(time);
  return Number.isNaN(+date) ? '' : new Date(+date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
/** @param {string} value */
export const fromLocal = (value) => value && new Date(value).toISOString();

/** A partition's states come first, the most pressing first. @type {Record<string, [label: string, tone: string]>} */
const STATES = {
  error: ['Error', 'bad'],
  blocked: ['Blocked', 'bad'],
  endpoint_down: ['End point down', 'warn'],
  unassigned: ['Unassigned', 'warn'],
  paused: ['Paused', 'warn'],
  running: ['Running', 'good'],
  idle: ['Idle', 'good'],
  inactive: ['Inactive', 'plain'],
  up: ['Up', 'good'],
  down: ['Down', 'bad'],
  closed: ['Closed', 'plain'],
  throttled: ['Throttled', 'warn'],
  silent: ['Silent', 'bad'],
  held: ['Has held messages', 'bad'],
  retrying: ['Retrying', 'warn'],
  delivering: ['Delivering', 'good'],
  hold: ['On hold', 'bad'],
  retry: ['Retrying', 'warn'],
  waiting: ['Waiting', 'plain'],
  delivered: ['Delivered', 'good'],
  deleted: ['Deleted', 'plain'],
  failed: ['Failed', 'bad'],
  invalid: ['Invalid', 'bad'],
  unavailable: ['Unavailable', 'warn'],
};

/** @param {string} state */
export function badge(state) {
  const [label, tone] = STATES[state] ?? [capital(state), 'plain'];
  return h(`span.badge.${tone}`, label);
}

/** Lower is more pressing. @param {string} state */
export const urgency = (state) => Object.keys(STATES).indexOf(state);

/** @param {Queue} queue */
export const stateOf = (queue) =>
  Object.keys(STATES).find((state) => queue.partitions.some((one) => one.state === state)) ?? 'inactive';
/** @param {number} id */
export const messageLink = (id, text = `Message ${id}`) => h('a', { href: `/parked/${id}` }, text);
/** @param {string} name */
export const queueLink = (name) => h('a', { href: `/queues/${encodeURIComponent(name)}` }, name);
