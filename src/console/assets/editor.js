// Edits a held message. The operator's text is never thrown away: a refusal leaves it where it is.

import { follow } from './actions.js';
import { call, get, post } from './api.js';
import { decode, fromHex, restoreLineEnds, same, toHex, withPlainLineEnds } from './bytes.js';
import { noteField } from './dialog.js';
import { field, fill, h, notify, problem, valuesOf } from './dom.js';
import { comparable, difference } from './payload.js';
import { check, kindOf } from './syntax.js';
import { number } from './words.js';

/** A text area takes seconds to lay out megabytes, so a longer payload is edited one part at a time. */
const PART = 100_000;
const PAUSE_MS = 200;

/**
 * Cut after a line where there is one, and never within a surrogate pair.
 * @param {string} text
 */
function split(text) {
  const parts = [];
  for (let at = 0, end = 0; at < text.length || !parts.length; at = end) {
    end = at + PART;
    const line = text.slice(at, end).lastIndexOf('\n') + 1;
    if (end < text.length && line > PART / 2) end = at + line;
    else if (/[\udc00-\udfff]/.test(text[end] ?? '')) end++;
    parts.push(text.slice(at, end));
  }
  return parts;
}

/** @param {string[]} parts @param {HTMLTextAreaElement} area @param {(part: number) => void} show */
function partChooser(parts, area, show) {
  /** @type {HTMLSelectElement} */
  const chooser = h(
    'select',
    { onchange: () => show(chooser.selectedIndex) },
    parts.map((_, at) => h('option', `${number(at + 1)} of ${number(parts.length)}`)),
  );
  const [wanted, result] = [h('input', { type: 'search' }), h('small', { role: 'status' })];
  wanted.onkeydown = (event) => {
    if (event.key !== 'Enter') return;
    event.preventDefault();
    find();
  };
  function find() {
    const [whole, starts] = [
      parts.join(''),
      parts.map((_, at) => parts.slice(0, at).reduce((sum, part) => sum + part.length, 0)),
    ];
    const next = whole.indexOf(wanted.value, starts[chooser.selectedIndex] + area.selectionEnd);
    const at = next < 0 ? whole.indexOf(wanted.value) : next;
    fill(result, at < 0 && 'Not found');
    if (at < 0) return;
    chooser.selectedIndex = starts.findLastIndex((start) => start <= at);
    show(chooser.selectedIndex);
    const within = at - starts[chooser.selectedIndex];
    area.setSelectionRange(within, within + wanted.value.length);
    area.focus();
  }
  return h(
    'div.filters',
    field('Part', chooser),
    field('Find in all parts', wanted),
    h('button', { type: 'button', onclick: find }, 'Find next'),
    result,
  );
}

/**
 * `bytes` is the payload at `message.revision`, and `original` the one at revision 0.
 * @param {ParkedDetail} message
 * @param {Bytes} bytes
 * @param {Maybe<Bytes>} original
 * @param {() => void} close
 */
export function editor(message, bytes, original, close) {
  const decoded = decode(bytes);
  const kind = decoded && kindOf(decoded.text);
  const parts = split(decoded ? withPlainLineEnds(decoded.text) : toHex(bytes));
  const unchanged = parts.join('');
  let [part, timer, revision, isSaving] = [0, 0, message.revision, false];
  /** @type {string | undefined} */
  let warnedOf;

  const area = h('textarea.code', {
    'aria-label': decoded ? 'Payload' : 'Payload, in hex',
    spellcheck: 'false',
    autocapitalize: 'none',
    rows: Math.min(24, parts[0].split('\n').length + 3),
  });
  const [verdict, changed, fault] = [h('p', { role: 'status' }), h('div'), h('div.stack')];
  /** @param {number} index */
  function show(index) {
    [part, area.value] = [index, parts[index]];
  }
  const edited = () =>
    decoded ? decoded.encode(restoreLineEnds(decoded.text, parts.join(''))) : fromHex(parts.join(''));

  function review() {
    try {
      const [now, wrong] = [edited(), kind && check(kind, parts.join(''))];
      verdict.className = wrong ? 'caution' : 'fine';
      fill(verdict, wrong ? `Not valid ${kind}. ${wrong}` : kind && `Valid ${kind}`);
      fill(changed, difference(...comparable(original, now)));
    } catch (error) {
      verdict.className = 'caution';
      fill(verdict, error.message);
    }
  }

  async function overtaken() {
    const [latest] = (await get(`/parked/${message.id}`)).revisions.slice(-1);
    function insist() {
      revision = latest.revision;
      fill(fault, h('p.caution', `Saving now replaces revision ${revision}.`));
    }
    const told = new Error(
      `${latest.edited_by} saved revision ${latest.revision} while you were editing, so yours was not saved. Your text is still here.`,
    );
    fill(
      fault,
      problem(told),
      h(
        'div.actions',
        h('a.button', { href: location.href, target: '_blank' }, 'See theirs in a new tab'),
        h('button', { type: 'button', onclick: insist }, 'Keep mine'),
      ),
    );
  }

  /** @param {boolean} retries @param {string} note */
  async function save(retries, note) {
    const [body, text] = [edited(), parts.join('')];
    if (same(body, bytes) && revision === message.revision) throw new Error('Nothing has changed yet.');
    if (kind && check(kind, text) && warnedOf !== text) {
      warnedOf = text;
      throw new Error(`This is not valid ${kind}. Correct it, or press the button again to save it as it is.`);
    }
    const response = await call('PUT', `/parked/${message.id}/payload`, {
      query: { note },
      body,
      headers: { 'if-match': `"${revision}"` },
    });
    const saved = `Saved revision ${(await response.json()).revision}`;
    if (!retries) notify(`${saved}. It stays on hold until it is retried.`);
    else
      await post(`/parked/${message.id}/retry`, { note }).then(
        () => void follow([message.id], `${saved} and retried it.`),
        (error) => notify(`${saved}, but could not retry it. ${error.message}`, true),
      );
    leave();
  }

  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isSaving) return;
    isSaving = true;
    fill(fault);
    await save(event.submitter?.getAttribute('value') === 'retry', valuesOf(event.target).note)
      .catch((error) => (error.status === 412 ? overtaken() : Promise.reject(error)))
      .catch((error) => fill(fault, problem(error)));
    isSaving = false;
  }

  function leave() {
    window.onbeforeunload = null;
    close();
  }

  area.oninput = () => {
    parts[part] = area.value;
    clearTimeout(timer);
    timer = setTimeout(review, PAUSE_MS * (parts.length > 1 ? 5 : 1));
  };
  window.onbeforeunload = (event) => void (parts.join('') !== unchanged && event.preventDefault());
  show(0);
  area.setSelectionRange(0, 0);
  setTimeout(review);
  const buttons = h(
    'div.actions',
    h('button', { value: 'save' }, 'Save'),
    h('button.primary', { value: 'retry' }, 'Save and retry'),
    h('button.quiet', { type: 'button', onclick: leave }, 'Discard'),
  );
  return h(
    'form.stack.padded',
    { onsubmit },
    parts.length > 1 && partChooser(parts, area, show),
    area,
    verdict,
    h('h3', 'Difference from the original'),
    changed,
    noteField(),
    fault,
    buttons,
  );
}
