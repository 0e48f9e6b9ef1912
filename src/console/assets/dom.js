// Builds elements and keeps a page fresh. A string is always a text node here, never markup.

export const main = /** @type {HTMLElement} */ (document.querySelector('main'));
export const operates = document.body.dataset.role === 'operator';
/** Whether the reader may see what messages hold. */
export const reads = document.body.dataset.role !== 'monitor';
/** Whether the reader may pause, run and seek, which touch every system's messages. */
export const controls = operates && 'allSystems' in document.body.dataset;
/** To some of the queues or systems. */
export const isLimited = 'limited' in document.body.dataset;
/** The path under which the console lives, or ''. Scripts write addresses without it, and `h` adds it to a link. */
export const base = new URL('..', import.meta.url).pathname.slice(0, -1);
/** The page's own path, without `base`. */
export const here = `${location.pathname}/`.startsWith(`${base}/`)
  ? location.pathname.slice(base.length) || '/'
  : location.pathname;
const REFRESH_MS = 2000;
const NOTICE_MS = 8000;

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (typeof child === 'number') return [String(child)];
  return child ? [child] : [];
}

/**
 * `h('a.button', { href }, 'Open')`. The attributes may be left out; false, null and '' are no children.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {[Attributes | Child, ...Child[]] | []} rest
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const isDrawing = ['svg', 'rect', 'path'].includes(tag);
  const element = isDrawing ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = /** @type {Attributes} */ (rest[0]?.constructor === Object ? rest.shift() : {});
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) Object.assign(element, { [name]: value });
    else if (name === 'href' && String(value).startsWith('/')) element.setAttribute(name, base + value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : String(value));
  }
  element.append(...nodes(/** @type {Child} */ (rest)));
  return /** @type {ElementOf<Selector>} */ (element);
}

/** @param {Element} parent @param {...Child} children */
export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

/**
 * Like `fill`, but leaves alone what has not changed, so that the focus and a selection survive a refresh.
 * @param {Element} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  const [old, fresh] = [[...parent.childNodes], [...h('div', children).childNodes]];
  /** @param {Node} node */
  const identity = (node) => `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : undefined}`;
  const wanted = new Set(fresh.map(identity));
  const kept = old.filter((node) => wanted.has(identity(node)) || node.remove());
  fresh.forEach((node, index) => {
    const at = kept.findIndex((candidate) => identity(candidate) === identity(node));
    const placed = at < 0 ? node : update(kept.splice(at, 1)[0], node);
    if (parent.childNodes[index] !== placed) parent.insertBefore(placed, parent.childNodes[index] ?? null);
  });
  for (const node of kept) node.remove();
}

/** @param {ChildNode} node @param {ChildNode} fresh */
function update(node, fresh) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return node;
  }
  // Whether a <details> is open is the reader's choice.
  for (const name of node.getAttributeNames())
    if (!fresh.hasAttribute(name) && name !== 'open') node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  if (fresh instanceof HTMLElement) Object.assign(node, { onclick: fresh.onclick, onchange: fresh.onchange });
  if (fresh instanceof HTMLInputElement && fresh.type === 'checkbox') Object.assign(node, { checked: fresh.checked });
  patch(node, [...fresh.childNodes]);
  return node;
}

/** @param {Failure} error */
export function problem(error) {
  const signIn = error.status === 401 && h('a', { href: '/sign-in', target: '_blank' }, 'Sign in in a new tab');
  return h('p.problem', { role: 'alert' }, error.message, ' ', signIn);
}

/** @type {Set<() => Promise<void>>} */
const refreshers = new Set();
export const refresh = () => Promise.all([...refreshers].map((again) => again()));

/**
 * A region that `draw` fills now, after each action and every few seconds. On a failure it keeps what it showed.
 * @param {() => Promise<Child>} draw
 */
export function live(draw) {
  const [fault, content] = [h('div'), h('div.stack', h('p.empty', 'Loading…'))];
  let [timer, latest, drawn] = [0, 0, false];
  async function again() {
    const [round, began] = [++latest, performance.now()];
    clearTimeout(timer);
    const { children, error } = await draw().then(
      (children) => ({ children, error: null }),
      (error) => ({ children: null, error }),
    );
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

/**
 * Says what came of an action. `lasting` ones stay until they are dismissed or the next one comes.
 * @param {Child} content
 */
export function notify(content, lasting = false) {
  const dismiss = h('button.quiet', { onclick: () => notice.remove() }, 'Dismiss');
  /** @type {HTMLElement} */
  const notice = h('div.notice', h('span', content), dismiss);
  document.querySelector('#notices')?.replaceChildren(notice);
  if (!lasting) setTimeout(() => notice.remove(), NOTICE_MS);
}

/** @param {string} title @param {Child} [lead] @param {...Child} actions */
export function heading(title, lead, ...actions) {
  document.title = document.title.replace(/^(Shadow: )?.* · /, (_, shadow = '') => `${shadow}${title} · `);
  return h('div.heading', h('div', h('h1', title), lead && h('p.lead', lead)), h('div.actions', actions));
}

/** @param {string} title @param {string} [advice] */
export const empty = (title, advice) => h('div.empty', h('strong', title), advice && h('p', advice));

/** @param {string} title @param {Child} actions @param {...Child} children */
export const card = (title, actions, ...children) =>
  h('section.card', { 'data-key': title }, h('header', h('h2', title), h('div.actions', actions)), children);

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export const field = (label, control, hint) => h('label', label, control, hint && h('small', hint));

/** @param {string} name @param {Choice[]} choices @param {string} [chosen] */
export function select(name, choices, chosen) {
  /** @param {Choice} choice */
  const option = ([value, label = value]) => h('option', { value, selected: value === chosen }, label);
  return h('select', { name }, choices.map(option));
}

/** @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h(
    'dl.facts',
    pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h('dt', name), h('dd', value)]),
  );

/**
 * A column is `[title, cell, class]`. On a phone each row becomes a block, and its cells carry their titles.
 * @template Row
 * @param {Maybe<Column<Row> | false | ''>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string | number | null} key
 */
export function table(columns, rows, key = () => null) {
  const shown = columns.filter((column) => Array.isArray(column));
  const head = shown.map(([title, , kind]) =>
    h('th', { scope: 'col', class: kind }, kind === 'act' ? h('span.unseen', title) : title),
  );
  const labels = shown.map(([title, , kind]) => typeof title === 'string' && kind !== 'act' && title);
  const body = rows.map((row) => {
    const cells = shown.map(([, cell, kind], at) =>
      h('td', { class: kind, 'data-label': labels[at] }, h('div', cell(row))),
    );
    return h('tr', { 'data-key': key(row) }, cells);
  });
  return h('table', h('thead', h('tr', head)), h('tbody', body));
}

/** The page's own query, without empty values. */
export const query = Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value));

/** @param {string} path @param {Query} parameters */
export function link(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== '');
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return search ? `${path}?${search}` : path;
}

/** @param {Maybe<string | number>} next */
export function pager(next, onward = 'Next page') {
  /** @param {Maybe<string | number>} after @param {string} label */
  const to = (after, label) => h('a.button', { href: link(here, { ...query, after }) }, label);
  return (next || query.after) && h('footer.actions', query.after && to(null, 'First page'), next && to(next, onward));
}

/**
 * A form whose values become the page's query, so that a view can be bookmarked and shared.
 * @param {(values: Values) => Query} convert
 * @param {...Child} children
 */
export function filters(convert, ...children) {
  // After Back, a browser would put back what was typed last, while the page goes by its address.
  const form = h('form.filters', { role: 'search', autocomplete: 'off' }, children);
  addEventListener('pageshow', (event) => {
    if (!event.persisted) return;
    form.reset();
    for (const chooser of form.querySelectorAll('select')) chooser.dispatchEvent(new Event('change'));
  });
  form.onsubmit = (event) => {
    event.preventDefault();
    location.assign(link(location.pathname, convert(valuesOf(form))));
  };
  return form;
}

/** Without its files. @param {HTMLFormElement} form @returns {Values} */
export const valuesOf = (form) =>
  Object.fromEntries(
    [...new FormData(form)].flatMap(([name, value]) => (typeof value === 'string' ? [[name, value]] : [])),
  );
