// Calls the HTTP API. A failure is an Error whose message is a sentence for the operator.

import { base, link } from './dom.js';
import { checkSignIn, sessionHeaders } from './session.js';
import { sentence } from './words.js';

/** Longer than the service lets a query run. */
const READ_LIMIT_MS = 70_000;
const PAGE_LIMIT = 100;

/** @param {string} method @param {string} path @param {RequestInit & { query?: Query }} [options] */
export async function call(method, path, { query, headers, ...options } = {}) {
  const signal = method === 'GET' ? AbortSignal.timeout(READ_LIMIT_MS) : undefined;
  const request = { method, signal, headers: { ...sessionHeaders, ...headers }, ...options };
  const response = await fetch(link(`${base}/api/v1${path}`, query), request).catch(() => {
    const advice =
      method === 'GET' ? 'Check the service and your connection.' : 'Look whether it took effect before you repeat it.';
    throw new Error(`Siding did not answer. ${advice}`);
  });
  if (response.ok) return response;
  if (response.status === 401) checkSignIn();
  const { detail, explanation } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(sentence(explanation ?? detail ?? `the answer was HTTP ${response.status}`)), {
    status: response.status,
  });
}

/**
 * Whether a request may have taken effect all the same. A proxy, or a database that is cut off, answers with a 5xx.
 * @param {Failure} error
 */
export const isUnanswered = (error) => !error.status || error.status >= 500;

/**
 * @template {string} Path
 * @param {Path} path
 * @param {Query} [query]
 * @returns {Promise<Answer<'get', Path>>}
 */
export const get = async (path, query) => (await call('GET', path, { query })).json();
/**
 * The items of every page.
 * @template {string} Path
 * @param {Path} path
 * @param {Query} [query]
 * @returns {Promise<Items<Path>>}
 */
export async function list(path, query) {
  /** @type {{ items: unknown[], next?: Maybe<string> }[]} */
  const pages = [];
  do {
    if (pages.length === PAGE_LIMIT) throw new Error(`The list at ${path} has over ${PAGE_LIMIT} pages.`);
    pages.push(await (await call('GET', path, { query: { ...query, after: pages.at(-1)?.next } })).json());
  } while (pages.at(-1)?.next);
  return /** @type {Items<Path>} */ (pages.flatMap((page) => page.items));
}
/**
 * @template {string} Path
 * @param {Path} path
 * @param {object} body
 * @returns {Promise<Answer<'post', Path>>}
 */
export const post = async (path, body = {}) => (await call('POST', path, { body: JSON.stringify(body) })).json();

/**
 * `null` for a tombstone.
 * @param {string | number} id
 * @param {number} revision
 */
export async function payloadOf(id, revision) {
  const response = await call('GET', `/parked/${id}/payload`, { query: { revision } });
  return response.headers.has('siding-tombstone') ? null : new Uint8Array(await response.arrayBuffer());
}

/**
 * Yields a bulk action's progress after each chunk.
 * @param {object} request
 */
export async function* bulk(request) {
  const response = await call('POST', '/parked/bulk', {
    body: JSON.stringify(request),
    headers: { accept: 'application/x-ndjson' },
  });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  /** @type {BulkChunk | undefined} */
  let last;
  for (;;) {
    const read = await reader?.read().catch(() => null);
    if (!read || read.done) break;
    const lines = (rest + read.value).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines) {
      const chunk = JSON.parse(line);
      if (chunk.detail) throw new Error(sentence(chunk.explanation ?? chunk.detail));
      last = /** @type {BulkChunk} */ (chunk);
      yield last;
    }
  }
  if (!last || (!last.stopped && last.count + last.skipped < last.total))
    throw new Error('The connection broke before all were done. The audit trail has the count.');
}

/** For a filter. @returns {Promise<Choice[]>} */
export const queueChoices = async () => [
  ['', 'All'],
  ...(await list('/queues')).map(({ name }) => /** @type {Choice} */ ([name])),
];
