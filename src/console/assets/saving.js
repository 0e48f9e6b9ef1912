// Saves an edit as a message's next revision. A save whose answer was lost may have taken effect, so before it reports
// a failure, or someone else's edit, it looks at what the message has become.

import { call, get, isUnanswered, payloadOf } from './api.js';
import { same } from './bytes.js';
import { tokenize } from './oneline.js';
import { actor } from './session.js';

const SAVE_LIMIT_MS = 60_000;
/** The slowest upload that the service takes. */
const BYTES_PER_MS = 32;

/** Another revision came first. */
export class Overtaken extends Error {
  /** @param {ParkedDetail['revisions'][number]} latest @param {boolean} isOwnKept */
  constructor({ revision, edited_by: by }, isOwnKept) {
    const whose =
      by === actor
        ? `Revision ${revision} was saved under your name, in another tab or by a save that got no answer.`
        : `${by} saved revision ${revision} while you were editing, ${isOwnKept ? 'after yours' : 'so yours was not saved'}.`;
    super(`${whose} Your text is still here.`);
    this.revision = revision;
  }
}

/**
 * An Avro message comes back as JSON with other white space.
 * @param {Bytes} a
 * @param {Bytes} b
 */
function isSameJson(a, b) {
  const [first, second] = [a, b].map((bytes) => tokenize('JSON', new TextDecoder().decode(bytes)).tokens);
  return ['{', '['].includes(first[0]) && first.join('\n') === second.join('\n');
}

export class Saver {
  /** What was sent for the next revision, and got no answer. @type {Bytes[]} */
  unanswered = [];

  /** @param {number} id @param {number} revision The one that the next save replaces. */
  constructor(id, revision) {
    this.id = id;
    this.revision = revision;
  }

  /** @param {number} revision */
  buildOn(revision) {
    [this.revision, this.unanswered] = [revision, []];
    return revision;
  }

  /**
   * Answers with the revision that `body` is.
   * @param {Bytes} body
   * @param {string} note
   * @returns {Promise<number>}
   */
  async save(body, note) {
    try {
      const response = await call('PUT', `/parked/${this.id}/payload`, {
        query: { note },
        body,
        headers: { 'if-match': `"${this.revision}"` },
        signal: AbortSignal.timeout(SAVE_LIMIT_MS + Math.ceil(body.length / BYTES_PER_MS)),
      });
      return this.buildOn((await response.json()).revision);
    } catch (error) {
      // A browser or a proxy may have repeated this very request, and the repeat is then refused as stale.
      if (!isUnanswered(error) && error.status !== 412) throw error;
      this.unanswered = [body, ...this.unanswered.filter((other) => !same(other, body))];
      const found = await this.#look().catch(() => null);
      if (!found) {
        const cause = error.status >= 500 ? error.message : 'Siding did not answer.';
        throw new Error(
          `${cause} It is not known whether this was saved. Your text is still here; saving again is safe.`,
        );
      }
      const { latest, own } = found;
      this.buildOn(own ? this.revision + 1 : this.revision);
      if (latest.revision > this.revision) throw new Overtaken(latest, own === body);
      return own === body ? this.revision : this.save(body, note);
    }
  }

  /** Null if there is no new revision. `own` is the unanswered save that made the next one, if any did. */
  async #look() {
    const { revisions } = await get(`/parked/${this.id}`);
    const next = revisions.find(({ revision }) => revision === this.revision + 1);
    if (!next) return null;
    const stored = next.edited_by === actor && (await payloadOf(this.id, next.revision));
    const own =
      stored &&
      (this.unanswered.find((sent) => same(sent, stored)) ?? this.unanswered.find((sent) => isSameJson(sent, stored)));
    return { latest: revisions[revisions.length - 1], own };
  }
}
