// Edits a held message. The operator's text is never thrown away: a refusal leaves it where it is.

import { isUnanswered, post } from './api.js';
import { decode, fromHex, restoreLineEnds, same, toHex, withPlainLineEnds } from './bytes.js';
import { ask, noteField } from './dialog.js';
import { fill, h, notify, problem, valuesOf } from './dom.js';
import { finder } from './find.js';
import { follow } from './follow.js';
import { spread } from './oneline.js';
import { comparable, difference } from './payload.js';
import { Overtaken, Saver } from './saving.js';
import { check, kindOf } from './syntax.js';

/** A text area takes seconds to lay out megabytes, so a longer payload is edited one part at a time. */
const PART = 100_000;
const PAUSE_MS = 200;
/** For the height of the text area, in which a long line wraps. */
const USUAL_COLUMNS = 80;
const [FEWEST_ROWS, MOST_ROWS] = [8, 24];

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

/** @param {string} text */
function rowsFor(text) {
  const lines = text.split('\n', MOST_ROWS).map((line) => Math.ceil((line.length + 1) / USUAL_COLUMNS));
  return Math.min(MOST_ROWS, Math.max(FEWEST_ROWS, 3 + lines.reduce((sum, rows) => sum + rows)));
}

/**
 * The text being edited. It is shown as it is, in hex, or laid out if it is JSON or XML on one line.
 * @param {Bytes} bytes
 * @param {(pause: number) => void} onchange
 */
function draft(bytes, onchange) {
  const decoded = decode(bytes);
  const [kind, initial] = [decoded && kindOf(decoded.text), decoded?.text ?? toHex(bytes)];
  const label = decoded ? 'Payload' : 'Payload, in hex';
  const area = h('textarea.code', { 'aria-label': label, spellcheck: 'false', autocapitalize: 'none' });
  const [tools, spacing] = [h('div'), h('small')];
  const switches = ['Formatted', 'As it is'].map((name, at) =>
    h('button', { type: 'button', onclick: () => present(text(), at === 0) }, name),
  );
  /** @type {string[]} */
  let parts = [];
  let [part, isFormatted, restore] = [0, false, (/** @type {string} */ edited) => edited];
  const shown = () => parts.join('');
  const text = () => restore(shown());

  /** @param {number} index */
  function show(index) {
    [part, area.value] = [index, parts[index]];
    area.setSelectionRange(0, 0);
  }

  /** @param {string} whole @param {boolean} formats */
  function present(whole, formats) {
    const layout = formats && kind ? spread(kind, whole) : null;
    isFormatted = layout !== null;
    restore = layout?.restore ?? ((edited) => restoreLineEnds(whole, edited));
    parts = split(layout?.shown ?? withPlainLineEnds(whole));
    for (const [at, button] of switches.entries()) button.ariaPressed = String(isFormatted === (at === 0));
    fill(spacing, isFormatted ? 'The layout is not saved.' : 'Every space is saved.');
    area.rows = rowsFor(parts[0]);
    fill(tools, finder(parts, area, show));
    show(0);
    onchange(0);
  }

  area.oninput = () => {
    parts[part] = area.value;
    onchange(PAUSE_MS * (parts.length > 1 ? 5 : 1));
  };
  present(initial, true);
  const choice = isFormatted && h('div', h('div.switch', switches), spacing);
  return {
    elements: [h('div.tools', tools, choice), area],
    kind,
    isChanged: () => text() !== initial,
    /** As the operator sees it, so that a line's number is right. */
    fault: () => kind && check(kind, shown()),
    bytes: () => (decoded ? decoded.encode(text()) : fromHex(text())),
    /** A payload as it would be shown, where that is quick. @param {string} other */
    alike: (other) => (isFormatted && kind && other.length <= PART && spread(kind, other)?.shown) || null,
  };
}

/** @param {number} id @param {number} revision @param {string} note */
async function retry(id, revision, note) {
  const saved = `Saved revision ${revision}`;
  try {
    await post(`/parked/${id}/retry`, { note, revision });
    follow([id], `${saved} and retried it.`);
  } catch (error) {
    const unknown = `${saved}. The retry got no answer; the history shows whether it took effect.`;
    notify(isUnanswered(error) ? unknown : `${saved}, but could not retry it. ${error.message}`, true);
  }
}

/**
 * `bytes` is the payload at `message.revision`, and `original` the one at revision 0.
 * @param {ParkedDetail} message
 * @param {Bytes} bytes
 * @param {Maybe<Bytes>} original
 * @param {() => void} close
 */
export function editor(message, bytes, original, close) {
  const saver = new Saver(message.id, message.revision);
  const [verdict, changed, fault] = [h('p', { role: 'status' }), h('div'), h('div.stack')];
  let [timer, isSaving] = [0, false];
  /** @type {Bytes | undefined} */
  let warnedOf;
  const edit = draft(bytes, (pause) => {
    clearTimeout(timer);
    timer = setTimeout(review, pause);
  });

  function review() {
    try {
      const [texts, wrong] = [comparable(original, edit.bytes()), edit.fault()];
      const [before, after] = texts.map(edit.alike);
      verdict.className = wrong ? 'caution' : 'fine';
      fill(verdict, wrong ? `Not valid ${edit.kind}. ${wrong}` : edit.kind && `Valid ${edit.kind}`);
      fill(changed, before && after && before !== after ? difference(before, after) : difference(...texts));
    } catch (error) {
      verdict.className = 'caution';
      fill(verdict, error.message);
    }
  }

  /** @param {Overtaken} error */
  function choices({ revision }) {
    function insist() {
      saver.buildOn(revision);
      fill(fault, h('p.caution', `Saving now replaces revision ${revision}.`));
    }
    return h(
      'div.actions',
      h('a.button', { href: location.href, target: '_blank' }, 'See it in a new tab'),
      h('button', { type: 'button', onclick: insist }, 'Keep mine'),
    );
  }

  /** @param {boolean} retries @param {string} note */
  async function save(retries, note) {
    const body = edit.bytes();
    if (same(body, bytes) && saver.revision === message.revision && !saver.unanswered.length)
      throw new Error('Nothing has changed yet.');
    if (edit.fault() && !(warnedOf && same(warnedOf, body))) {
      warnedOf = body;
      throw new Error(`This is not valid ${edit.kind}. Correct it, or press the button again to save it as it is.`);
    }
    const revision = await saver.save(body, note);
    if (retries) await retry(message.id, revision, note);
    else notify(`Saved revision ${revision}. It stays on hold until it is retried.`);
    leave();
  }

  /**
   * A save cannot be called back, and would not hold what is typed after it. So nothing may look as if it could.
   * @param {boolean} saves
   */
  function setSaving(saves) {
    isSaving = saves;
    for (const field of form.querySelectorAll('textarea, input')) field.toggleAttribute('readonly', saves);
    for (const button of buttons) button.ariaDisabled = saves ? 'true' : null;
    fill(progress, saves && 'Saving… This cannot be called off.');
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isSaving) return;
    setSaving(true);
    fill(fault);
    await save(event.submitter?.getAttribute('value') === 'retry', valuesOf(form).note).catch((error) =>
      fill(fault, problem(error), error instanceof Overtaken && choices(error)),
    );
    setSaving(false);
  }

  function discard() {
    const mayBeSaved = saver.unanswered.length > 0;
    if (isSaving) return;
    if (!edit.isChanged() && !mayBeSaved) return leave();
    const body = [
      h('p', 'What you have typed is lost.'),
      mayBeSaved && h('p.caution', 'A save got no answer. If it took effect, discarding does not undo it.'),
    ];
    ask({ title: 'Discard your changes?', verb: 'Discard', danger: true, body, perform: async () => leave() });
  }

  function leave() {
    window.onbeforeunload = null;
    clearTimeout(timer);
    close();
  }

  window.onbeforeunload = (event) => void ((isSaving || edit.isChanged()) && event.preventDefault());
  const progress = h('span.muted', { role: 'status' });
  const buttons = [
    h('button', { value: 'save' }, 'Save'),
    h('button.primary', { value: 'retry' }, 'Save and retry'),
    h('button.quiet', { type: 'button', onclick: discard }, 'Discard'),
  ];
  /** @type {HTMLFormElement} */
  const form = h(
    'form.stack.padded',
    { onsubmit },
    edit.elements,
    verdict,
    h('h3', 'Difference from the original'),
    changed,
    noteField(),
    fault,
    h('div.actions', buttons, progress),
  );
  return form;
}
