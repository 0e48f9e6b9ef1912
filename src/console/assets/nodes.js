// The nodes that share the database, whether they run the same configuration, and the reload of one.

import { button } from './actions.js';
import { list, post } from './api.js';
import { ask, attempt, noteField } from './dialog.js';
import { empty, facts, fill, h, heading, isLimited, live, main, notify, table } from './dom.js';
import { age, number, relative, sentence, sides, stamp } from './words.js';

/** @param {Answer<'post', '/reload'>} reloaded */
function account({ added, changed, removed, needs_restart: pending, warnings }) {
  const lists = facts([
    ['Added', added.join(', ')],
    ['Changed', changed.join(', ')],
    ['Removed', removed.join(', ')],
    ['Needs a restart', pending.join(', ')],
  ]);
  return [
    lists.firstChild ? lists : h('p', 'Its files hold nothing new.'),
    warnings.map((warning) => h('p.caution', warning)),
  ];
}

async function reload() {
  const preview = await post('/reload', { dry_run: true });
  /** @type {import('./dialog.js').Perform} */
  async function perform({ note }) {
    const { node, added, changed, removed } = await post('/reload', { note });
    notify(`Reloaded ${node}: ${added.length} added, ${changed.length} changed, ${removed.length} removed.`);
  }
  const effect =
    'A queue that is replaced first finishes its tries. Nothing is lost or repeated, and the other queues go on.';
  ask({
    title: `Reload ${preview.node}?`,
    verb: 'Reload',
    body: [account(preview), h('p', effect), noteField()],
    perform,
  });
}

/** @type {Column<ClusterNode>[]} */
const columns = [
  ['Node', ({ name }) => h('strong', name), 'first'],
  [
    'State',
    (node) =>
      node.live
        ? h('span.badge.good', 'Running')
        : [h('span.badge.bad', 'Silent'), h('small', `for ${age(node.renewed_at)}`)],
  ],
  ['Configuration', ({ digest }) => h('code', digest)],
  ['Version', ({ version }) => version],
  ['Partitions', ({ partitions }) => number(partitions), 'number'],
  ['Started', (node) => stamp(node.started_at)],
  ['Last heard', (node) => relative(node.renewed_at)],
];

const lead = 'Each running Siding. Nodes with the same configuration have the same digest.';
fill(
  main,
  heading('Nodes', lead, !isLimited && button('Reload…', () => attempt(reload))),
  live(async () => {
    const [nodes, alerts] = await Promise.all([list('/nodes'), list('/alerts', { limit: 1000 })]);
    const [digests, versions] = [sides(nodes, 'digest'), sides(nodes, 'version')];
    const refusals = alerts.filter(({ kind }) => kind === 'configuration_refused');
    return [
      refusals.map((alert) => h('p.problem', sentence(alert.explanation ?? ''))),
      digests &&
        h('p.caution', `The configurations differ: ${digests}. Give every node the same files, and reload each.`),
      versions && h('p.caution', `The versions differ: ${versions}.`),
      h(
        'div.card',
        nodes.length ? table(columns, nodes, (node) => node.name + node.started_at) : empty('No node has reported yet'),
      ),
    ];
  }),
);
