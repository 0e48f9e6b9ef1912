// Calls the HTTP API. A failure is an Error whose message is a sentence for the operator.

import { link } from './dom.js';
import { sentence } from './words.js';

/** Longer than the service lets a query run. */
const READ_LIMIT_MS = 70_000;

export async function call(method, path, { query, ...options } = {}) {
  const signal = method === 'GET' ? AbortSignal.timeout(READ_LIMIT_MS) : undefined;
  const response = await fetch(link(`/api/v1${path}`, query), { method, signal, ...options }).catch(() => {
    const advice = method === 'GET' ? 'Check the service and your connection.' : 'Look whether it took effect before you repeat it.';
    throw new Error(`Siding did not answer. ${advice}`);
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(sentence(detail ?? `the answer was HTTP ${response.status}`)), { status: response.status });
}

export const get = async (path, query) => (await call('GET', path, { query })).json();
export const list = async (path, query) => (await get(path, query)).items;
export const post = async (path, body = {}) => (await call('POST', path, { body: JSON.stringify(body) })).json();

/** `null` for a tombstone. */
export async function payloadOf(id, revision) {
  const response = await call('GET', `/parked/${id}/payload`, { query: { revision } });
  return response.headers.has('siding-tombstone') ? null : new Uint8Array(await response.arrayBuffer());
}

/** Yields a bulk action's progress after each chunk. */
export async function* bulk(request) {
  const response = await call('POST', '/parked/bulk', { body: JSON.stringify(request), headers: { accept: 'application/x-ndjson' } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '', last;
  for (let read; !(read = await reader.read().catch(() => ({ done: true }))).done; ) {
    const lines = (rest + read.value).split('\n');
    rest = lines.pop();
    for (const line of lines) {
      last = JSON.parse(line);
      if (last.detail) throw new Error(sentence(last.detail));
      yield last;
    }
  }
  if (!last || last.count + last.skipped < last.total) throw new Error('The connection broke before all were done. The audit trail has the count.');
}
