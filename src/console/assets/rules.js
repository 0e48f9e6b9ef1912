// Rules for known errors: their counts, what one did to a message, and the rule that a group offers.

import { list } from './api.js';
import { ask } from './dialog.js';
import { card, h, link, table } from './dom.js';
import { cut, number, relative } from './words.js';

/** What each outcome does, and what it did to one message. @type {Record<string, [string, string]>} */
const OUTCOMES = {
  retry: ['Retries', 'took the error for one that passes'],
  hold: ['Holds', 'put it on hold'],
  unavailable: ['Waits for the end point', 'took the error for an outage'],
  delivered: ['Counts as delivered', 'counted it as delivered'],
  delete: ['Deletes', 'deleted it'],
};

/** The site's own rules, and the built-in ones that have matched. */
export async function ruleList() {
  const rules = (await list('/rules')).filter((rule) => !rule.built_in || rule.matches > 0);
  /** @param {string} rule @param {string | null} status @param {number} count */
  const messages = (rule, status, count) =>
    count ? h('a', { href: link('/parked', { rule, status }) }, number(count)) : '0';
  /** @type {Column<Items<'/rules'>[number]>[]} */
  const columns = [
    ['Rule', (rule) => [h('strong', rule.name), rule.built_in && h('small', 'Built in')], 'first'],
    [
      'Error',
      (rule) => [rule.error ? cut(rule.error, 200) : 'Any', rule.advice && h('small', cut(rule.advice, 200))],
      'wide',
    ],
    [
      'What it does',
      ({ changes, outcome, assign }) =>
        [changes.length > 0 && 'Corrects', outcome && OUTCOMES[outcome][0], assign && `Assigns to ${assign}`]
          .filter(Boolean)
          .join(' · ') || 'Advises',
    ],
    ['Tries matched', (rule) => messages(rule.name, 'all', rule.matches), 'number'],
    ['Open', (rule) => messages(rule.name, null, rule.open), 'number'],
    ['Latest', (rule) => relative(rule.last_matched_at), 'number'],
  ];
  return (
    rules.length > 0 &&
    card(
      'Rules',
      null,
      table(columns, rules, (rule) => rule.name),
    )
  );
}

/** @param {{ rule?: Maybe<string>, advice?: Maybe<string> }} matched a message or a group */
export const ruleAdvice = ({ rule, advice }) =>
  rule &&
  h('p.advice', h('a', { href: link('/parked', { rule, status: 'all' }) }, `Rule ${rule}`), advice && `: ${advice}`);

/** @param {ParkedDetail['history'][number]['rule']} rule */
export function ruleEffect(rule) {
  if (!rule) return null;
  const effects = [
    rule.revision && `corrected it, as revision ${rule.revision}`,
    rule.fault && `could not correct it (${rule.fault})`,
    rule.outcome && OUTCOMES[rule.outcome][1],
  ];
  return h('p', 'Rule ', h('strong', rule.name), ` ${effects.filter(Boolean).join(' and ') || 'matched'}.`);
}

/** @param {string} toml */
export function offerRule(toml) {
  const text = h('pre.code', { tabindex: 0, role: 'group', 'aria-label': 'The rule' }, toml);
  ask({
    title: 'A rule for this error',
    body: [
      h('p', 'Add this to the configuration, choose its outcome, and run ', h('code', 'siding reload'), '.'),
      text,
      h('p.muted', 'It applies to each error from then on. Retry the messages that are on hold to apply it to them.'),
    ],
    verb: 'Copy',
    async perform(_, progress) {
      getSelection()?.selectAllChildren(text);
      // A page that came over plain HTTP has no clipboard.
      const isCopied = await navigator.clipboard?.writeText(toml).then(
        () => true,
        () => false,
      );
      progress(h('p', isCopied ? 'Copied.' : 'It is selected. Copy it with your browser’s own command.'));
      return { again: 'Copy' };
    },
  });
}
