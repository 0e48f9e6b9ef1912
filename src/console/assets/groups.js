// The card that lists parked messages by the cause of their errors.

import { get } from './api.js';
import { card, h, link } from './dom.js';
import { marksOf } from './preview.js';
import { offerRule, ruleAdvice } from './rules.js';
import { cut, number, relative } from './words.js';

const GROUPS = 12;
const VALUES_SHOWN = 5;

/** The name of a cause, in which every second part is a variable. @param {string} name */
const marked = (name) => name.split(/[‹›]/).map((part, index) => (index % 2 ? h('var', part) : part));

/** @param {ErrorGroup} group */
function commonValues({ variables = [], counted = 0, count }) {
  const lines = variables.map(({ name, values, distinct }) => {
    const shown = values
      .slice(0, VALUES_SHOWN)
      .map(({ value, count }, index) => [
        index > 0 && ', ',
        h('code', cut(value, 40)),
        `\u00a0×\u00a0${number(count)}`,
      ]);
    const others = distinct > VALUES_SHOWN && ` and ${number(distinct - VALUES_SHOWN)} more`;
    return h('small.values', h('var', name ?? '…'), ' ', shown, others);
  });
  return [lines, lines.length > 0 && counted < count && h('small', `Counted in the newest ${number(counted)}.`)];
}

/**
 * @param {Query} filter
 * @param {(group: ErrorGroup, within: Query) => Child} buttons those of a group, given the filter for its messages
 */
export async function groupList(filter, buttons) {
  const groups = await get('/error-groups', { ...filter, limit: GROUPS });
  /** @param {ErrorGroup} group */
  const row = (group) => {
    const within = { ...filter, error_group: group.id };
    const about = h(
      'small',
      group.queues.join(', '),
      ' · first ',
      relative(group.first_at),
      ' · latest ',
      relative(group.last_at),
    );
    const cause = h('a.cause', { href: link('/parked', within) }, marked(group.name ?? ''));
    const { rule_toml: toml } = group;
    const offer = toml && h('button.quiet', { onclick: () => offerRule(toml) }, 'Rule…');
    return h(
      'li',
      { 'data-key': group.id },
      h('strong.tally', number(group.count)),
      h('div', cause, commonValues(group), ruleAdvice(group), about, marksOf(group)),
      h('div.actions', buttons(group, within), offer),
    );
  };
  const all =
    filter.error_group && h('a', { href: link('/parked', { ...filter, error_group: null }) }, 'Show every cause');
  const rest =
    groups.next && h('footer.muted', `These are the ${GROUPS} largest. Narrow the search to see the others.`);
  return (groups.items.length > 0 || all) && card('Errors by cause', all, h('ul.groups', groups.items.map(row)), rest);
}
