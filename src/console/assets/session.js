// Keeps a tab true to the browser's sign-in, which another tab, an administrator or the clock may end or replace.
// Every page loads this, the sign-in page too.

import { base, fill, h, here, link, main, refresh } from './dom.js';

const CHECK_MS = 10_000;
/** Whom the page was drawn for. `user` is empty without `[auth]`, and undefined on a page that needs no sign-in. */
const { user, role } = document.body.dataset;
/** As the audit trail names the reader. */
export const actor = user || 'local';
/** With these the service refuses a request, unless the browser is still signed in as the page shows. */
export const sessionHeaders = { 'siding-shown-user': encodeURIComponent(user ?? '') };

const tabs = new BroadcastChannel('sign-in');
/** @type {HTMLDialogElement} */
const cover = h('dialog.cover.stack', { 'aria-labelledby': 'cover', onclose: () => isCovered && cover.showModal() });
const place = document.createComment('');
let [isCovered, latest, settled, leftAt] = [false, 0, 0, -CHECK_MS];

function hasUnsavedText() {
  const typed = [...document.querySelectorAll('dialog input:not([type=checkbox], [type=radio]), dialog textarea')];
  const fields = /** @type {HTMLInputElement[]} */ (typed);
  const mayLeave = dispatchEvent(new Event('beforeunload', { cancelable: true }));
  return !mayLeave || fields.some((field) => field.value !== field.defaultValue);
}

/**
 * Takes everything out of sight, and keeps it for its owner.
 * @param {string} title
 * @param {() => void} leave
 */
function putAway(title, leave) {
  function giveUp() {
    window.onbeforeunload = null;
    leave();
  }
  if (cover.dataset.key !== title)
    fill(
      cover,
      h('h2', { id: 'cover' }, title),
      h('p', `This tab keeps what was typed and not saved. It comes back once ${actor} is signed in again.`),
      h(
        'div.actions',
        h('a.button.primary', { href: '/sign-in', target: '_blank' }, 'Sign in in a new tab'),
        h('button', { type: 'button', onclick: giveUp }, 'Discard it'),
      ),
    );
  cover.dataset.key = title;
  if (isCovered) return;
  isCovered = true;
  main.replaceWith(place);
  document.body.append(cover);
  cover.showModal();
}

function bringBack() {
  if (!isCovered) return;
  isCovered = false;
  cover.close();
  cover.remove();
  place.replaceWith(main);
  refresh();
}

/** While the service cannot say, nothing changes. */
export async function checkSignIn() {
  const round = ++latest;
  /** @type {Maybe<{ user: string, role: string }>} */
  const now = await fetch(`${base}/sign-in/current`, { signal: AbortSignal.timeout(CHECK_MS) })
    .then((response) => (response.ok ? response.json() : undefined))
    .catch(() => undefined);
  if (now === undefined || round < settled) return;
  settled = round;
  const isSame = now?.user === user;
  if (isSame && (now?.role === role || hasUnsavedText())) return bringBack();
  const next = here + location.search;
  const leave = () => (now ? location.reload() : location.replace(link(`${base}/sign-in`, { next, ended: true })));
  if (hasUnsavedText()) return putAway(now?.user ? `${now.user} is signed in now` : 'Your sign-in has ended', leave);
  // The next page may be slow to come, and leaving again would call it off.
  main.remove();
  if (performance.now() - leftAt < CHECK_MS) return;
  leftAt = performance.now();
  leave();
}

// A sign-out is on its way to a page of its own, and a request that it has made fail must not lead elsewhere.
document.querySelector('form.who')?.addEventListener('submit', () => {
  leftAt = performance.now();
});

// A sign-in and a sign-out both end in a new page.
tabs.postMessage('a page has loaded');
if (user !== undefined) {
  tabs.onmessage = checkSignIn;
  document.addEventListener('visibilitychange', () => document.hidden || checkSignIn());
  addEventListener('pageshow', (event) => event.persisted && checkSignIn());
  if (user) setInterval(() => document.hidden || checkSignIn(), CHECK_MS);
}
