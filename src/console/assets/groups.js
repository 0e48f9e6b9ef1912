// The card that lists parked messages by the cause of their errors.

import { get } from './api.js';
import { card, h, link } from './dom.js';
import { marksOf } from './preview.js';
import { cut, number, relative } from './words.js';

const GROUPS = 12;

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
    const cause = h('a.cause', { href: link('/parked', within) }, cut(group.example, 300));
    return h(
      'li',
      { 'data-key': group.id },
      h('strong.tally', number(group.count)),
      h('div', cause, about, marksOf(group)),
      h('div.actions', buttons(group, within)),
    );
  };
  const all =
    filter.error_group && h('a', { href: link('/parked', { ...filter, error_group: null }) }, 'Show every cause');
  const rest =
    groups.next && h('footer.muted', `These are the ${GROUPS} largest. Narrow the search to see the others.`);
  return (groups.items.length > 0 || all) && card('Errors by cause', all, h('ul.groups', groups.items.map(row)), rest);
}
