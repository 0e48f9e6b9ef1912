// Asks before an action. A refusal shows in the dialog, which stays open with what was typed.

import { field, fill, h, notify, problem, refresh, valuesOf } from './dom.js';

export const noteField = () =>
  field(
    'Why? (optional)',
    h('input', { name: 'note', maxlength: 2000, autocomplete: 'off' }),
    'Kept in the audit trail.',
  );

/**
 * @typedef {(values: Values, progress: (...content: Child[]) => void) => Promise<{ again: string } | undefined | void>} Perform
 *   Does the work. If it answers with `again`, the dialog stays for another step, with that as its button's label.
 * @typedef {object} Question
 * @property {string} title
 * @property {Child} body
 * @property {string} verb
 * @property {boolean} [danger]
 * @property {boolean} [wide]
 * @property {Perform} perform
 * @property {(field: string, reset: () => void) => void} [oninput]
 */

/** Answers with its form. @param {Question} question */
export function ask({ title, body, verb, danger, wide, perform, oninput }) {
  const [fault, progress] = [h('div'), h('div', { role: 'status' })];
  const confirm = h(`button.${danger ? 'danger' : 'primary'}`, verb);
  /** @type {HTMLButtonElement} */
  const cancel = h('button', { type: 'button', onclick: () => dialog.close() }, 'Cancel');
  const form = h(
    'form.stack',
    { onsubmit },
    h('h2', { id: 'question' }, title),
    body,
    progress,
    fault,
    h('div.actions', cancel, confirm),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h(
    'dialog',
    { class: wide && 'wide', 'aria-labelledby': 'question', onclose: () => dialog.remove() },
    form,
  );
  form.oninput = (event) => oninput?.(/** @type {HTMLInputElement} */ (event.target).name, reset);

  function reset() {
    fill(progress);
    fill(confirm, verb);
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    // Closing would not stop the action, so it must not look as if it did.
    [confirm.ariaDisabled, cancel.disabled] = ['true', true];
    dialog.oncancel = (event) => event.preventDefault();
    fill(fault);
    try {
      const step = await perform(valuesOf(form), (...content) => fill(progress, content));
      if (step?.again) fill(confirm, step.again);
      else dialog.close();
    } catch (error) {
      if (dialog.open) fill(fault, problem(error));
      else notify(error.message, true);
    }
    [confirm.ariaDisabled, cancel.disabled, dialog.oncancel] = [null, false, null];
    refresh();
  }
  document.body.append(dialog);
  dialog.showModal();
  return form;
}

/**
 * For an action that needs no question.
 * @param {() => Promise<unknown>} action
 */
export async function attempt(action) {
  await action().catch((error) => notify(error.message, true));
  refresh();
}
