// Builds elements and keeps a page fresh. A string is always a text node here, never markup.

export const main = document.querySelector('main');
export const operates = document.body.dataset.role === 'operator';
const REFRESH_MS = 2000;
const NOTICE_MS = 8000;

const nodes = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h('a.button', { href }, 'Open')`. The attributes may be left out; false, null and '' are no children. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const isDrawing = ['svg', 'rect'].includes(tag);
  const element = isDrawing ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (name.startsWith('on')) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...nodes(rest));
  return element;
}

export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

/** Like `fill`, but leaves alone what has not changed, so that the focus and a selection survive a refresh. */
export function patch(parent, ...children) {
  const [old, fresh] = [[...parent.childNodes], [...h('div', children).childNodes]];
  const identity = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const wanted = new Set(fresh.map(identity));
  const kept = old.filter((node) => wanted.has(identity(node)) || node.remove());
  fresh.forEach((node, index) => {
    const at = kept.findIndex((candidate) => identity(candidate) === identity(node));
    const placed = at < 0 ? node : update(kept.splice(at, 1)[0], node);
    if (parent.childNodes[index] !== placed) parent.insertBefore(placed, parent.childNodes[index] ?? null);
  });
  kept.forEach((node) => node.remove());
}

function update(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  // Whether a <details> is open is the reader's choice.
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== 'open') node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  Object.assign(node, { onclick: fresh.onclick, onchange: fresh.onchange });
  if (node.type === 'checkbox') node.checked = fresh.checked;
  patch(node, [...fresh.childNodes]);
  return node;
}

export function problem(error) {
  const signIn = error.status === 401 && h('a', { href: '/sign-in', target: '_blank' }, 'Sign in in a new tab');
  return h('p.problem', { role: 'alert' }, error.message, ' ', signIn);
}

const refreshers = new Set();
export const refresh = () => Promise.all([...refreshers].map((again) => again()));

/** A region that `draw` fills now, after each action and every few seconds. On a failure it keeps what it showed. */
export function live(draw) {
  const [fault, content] = [h('div'), h('div.stack', h('p.empty', 'Loading…'))];
  let timer, latest = 0, drawn = false;
  async function again() {
    const [round, began] = [++latest, performance.now()];
    clearTimeout(timer);
    const { children, error } = await draw().then((children) => ({ children }), (error) => ({ error }));
    if (round !== latest) return;
    if (!error || !drawn) patch(content, children);
    drawn ||= !error;
    content.classList.toggle('stale', Boolean(error));
    patch(fault, error && problem(error), error && drawn && h('p.muted', 'What follows may be out of date.'));
    // A costly search is repeated seldom, so that an open tab does not keep the database busy.
    timer = setTimeout(() => document.hidden || again(), Math.max(REFRESH_MS, 10 * (performance.now() - began)));
  }
  document.addEventListener('visibilitychange', () => document.hidden || again());
  refreshers.add(again);
  again();
  return h('div.stack', fault, content);
}

/** Says what came of an action. `lasting` ones stay until they are dismissed or the next one comes. */
export function notify(content, lasting = false) {
  const dismiss = h('button.quiet', { onclick: () => notice.remove() }, 'Dismiss');
  const notice = h('div.notice', h('span', content), dismiss);
  fill(document.querySelector('#notices'), notice);
  if (!lasting) setTimeout(() => notice.remove(), NOTICE_MS);
}

export function heading(title, lead, ...actions) {
  document.title = document.title.replace(/^.* · /, `${title} · `);
  return h('div.heading', h('div', h('h1', title), lead && h('p.lead', lead)), h('div.actions', actions));
}

export const empty = (title, advice) => h('div.empty', h('strong', title), advice && h('p', advice));

export const card = (title, actions, ...children) =>
  h('section.card', { 'data-key': title }, h('header', h('h2', title), h('div.actions', actions)), children);

export const field = (label, control, hint) => h('label', label, control, hint && h('small', hint));

export function select(name, choices, chosen) {
  const option = ([value, label = value]) => h('option', { value, selected: value === chosen }, label);
  return h('select', { name }, choices.map(option));
}

export const facts = (pairs) =>
  h('dl.facts', pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h('dt', name), h('dd', value)]));

/** A column is `[title, cell, class]`. On a phone each row becomes a block, and its cells carry their titles. */
export function table(columns, rows, key = () => null) {
  const head = ([title, , kind]) => h('th', { scope: 'col', class: kind }, kind === 'act' ? h('span.unseen', title) : title);
  const label = (title, kind) => typeof title === 'string' && kind !== 'act' && title;
  const cells = (row) => columns.map(([title, cell, kind]) => h('td', { class: kind, 'data-label': label(title, kind) }, h('div', cell(row))));
  return h('table', h('thead', h('tr', columns.map(head))), h('tbody', rows.map((row) => h('tr', { 'data-key': key(row) }, cells(row)))));
}

/** The page's own query, without empty values. */
export const query = Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value));

export function link(path, parameters = {}) {
  const search = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null && value !== '')).toString();
  return search ? `${path}?${search}` : path;
}

export function pager(next, onward = 'Next page') {
  const to = (after, label) => h('a.button', { href: link(location.pathname, { ...query, after }) }, label);
  return (next || query.after) && h('footer.actions', query.after && to(null, 'First page'), next && to(next, onward));
}

/** A form whose values become the page's query, so that a view can be bookmarked and shared. */
export function filters(convert, ...children) {
  function onsubmit(event) {
    event.preventDefault();
    location.assign(link(location.pathname, convert(Object.fromEntries(new FormData(event.target)))));
  }
  return h('form.filters', { role: 'search', onsubmit }, children);
}
