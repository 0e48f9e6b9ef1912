// A remedy as the console gives it: a button that does it, a link to where it is done, or a hint.

import { controlButton, queueButtons } from './actions.js';
import { post } from './api.js';
import { attempt } from './dialog.js';
import { h, link, notify, operates } from './dom.js';

/** @param {string} label @param {string} href */
export const go = (label, href) => h('a.button', { href }, label);

/** @param {string} kind @param {string} name */
const resume = (kind, name) =>
  controlButton('Resume', () => attempt(() => post(`/${kind}/${name}/resume`).then(() => notify(`Resumed ${name}.`))));

/** Nothing for what only someone at the node's machine can do. @param {Maybe<Remedy>} remedy @returns {Child} */
export function remedyButton(remedy) {
  switch (remedy?.action) {
    case 'resume_queue':
      return resume('queues', remedy.queue);
    case 'resume_source':
      return resume('sources', remedy.source);
    case 'resume_endpoint':
      return resume('endpoints', remedy.endpoint);
    case 'repair_message':
      return h('a.button.primary', { href: `/parked/${remedy.id}` }, operates ? 'Fix the message' : 'See the message');
    case 'hold_next':
      return queueButtons({ name: remedy.queue }, remedy.partition).holdNext;
    case 'seek':
      return queueButtons({ name: remedy.queue }, remedy.partition, remedy.to).seek;
    case 'review_parked':
      return go('Review the errors', link('/parked', { queue: remedy.queue }));
    case 'review_errors':
      return go('Review these messages', link('/parked', { queue: remedy.queue, error_group: remedy.error_group }));
    case 'reload':
      return go('See the nodes', '/nodes');
    default:
      return null;
  }
}

/** A sentence for a remedy that is in the configuration. @param {Maybe<Remedy>} remedy */
export const remedyHint = (remedy) => (remedy?.action === 'change_setting' ? ` The setting is ${remedy.key}.` : '');
