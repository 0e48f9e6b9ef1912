// Error groups and rules in the console.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { after, afterEach, before, test } from 'node:test';

import { startInstallation, until } from './installation.mjs';
import { browserAt, faults, isAccessible, press, sees, signIn, tab } from './visitor.mjs';

let site, page, target, routing;
const groupOf = (text) => page.locator('.groups li', { hasText: text });

async function configure(rules) {
  site.include(`${routing}\n${rules}`);
  await site.api('/reload', '{}').catch(() => site.hangUp());
}

before(async () => {
  site = await startInstallation();
  target = createServer(async (request, response) => {
    const { siteid, note } = await json(request);
    response.writeHead(siteid === 'BEDFORD' ? 200 : 422).end(note ?? `Site ${siteid} is not valid`);
  }).listen(0, '127.0.0.1');
  await once(target, 'listening');
  routing = `
    endpoints.sites = { type = "http", url = "http://127.0.0.1:${target.address().port}" }
    queues.orders = { topic = "${site.name}.cqin", mode = "continuous", endpoint = "sites", max_try_count = 1 }`;
  await configure('');
  await until('the queue', async () => (await site.api('/queues')).items.some(({ name }) => name === 'orders'));
  const sites = ['BEDFROD', 'BEDFROD', 'BEDFROD', '<b>NASHUA</b>'].map((siteid) => ({ siteid }));
  for (const order of [...sites, { siteid: 'X', note: 'the period is closed' }])
    await site.api('/queues/orders/messages', JSON.stringify(order));
  await until('five on hold', async () => (await site.api('/parked?status=hold')).items.length === 5);
  page = await signIn(await tab(await browserAt(site), '/parked'), 'day-shift');
});
after(async () => {
  await site?.stop();
  target?.close().closeAllConnections();
});
afterEach(() => assert.deepEqual(faults.splice(0), []));

test('a group shows its cause with the variable part marked, and its values as text with their counts', async () => {
  const group = groupOf('is not valid');
  assert.equal(await group.locator('.cause').innerText(), 'HTTP 422 · Site siteid is not valid');
  assert.equal(await group.locator('.cause var').innerText(), 'siteid');
  const values = await group.locator('.values').innerText();
  assert.equal(values.replaceAll('\u00a0', ' '), 'siteid BEDFROD × 3, <b>NASHUA</b> × 1');
  await isAccessible(page);
});

test('the rule that a group offers works, is counted, and shows in its messages', async () => {
  await press(groupOf('is not valid'), 'Rule…');
  const offered = await page.getByRole('group', { name: 'The rule' }).innerText();
  await isAccessible(page);
  await press(page.getByRole('dialog'), 'Copy');
  await sees(page, /Copied|It is selected/);
  await page.keyboard.press('Escape');
  const rule = offered
    .replace(/outcome = .*/, '')
    .replace('# changes', 'changes')
    .replace('NEW', 'BEDFORD')
    .replace('# advice = "What to do about it."', 'advice = "Ask <i>purchasing</i>."');
  await configure(rule);
  const name = /name = "(.*)"/.exec(rule)[1];
  const counts = page.locator('section', { hasText: 'Tries matched' }).locator('tbody tr');
  const count = (column, name) => counts.locator(`[data-label="${column}"]`).getByRole('link', { name, exact: true });
  await counts.getByText(name).waitFor();
  const { items } = await site.api('/parked?status=hold');
  const misspelt = items.find(({ error }) => error.includes('BEDFROD'));
  for (const { id } of items) await site.api(`/parked/${id}/retry`, '{}');

  await groupOf('is not valid').getByText('Ask <i>purchasing</i>.').waitFor();
  await count('Tries matched', '4').waitFor();
  await isAccessible(page);
  await count('Open', '1').click();
  await page.waitForURL(`**/parked?rule=${name}`);
  await page.getByRole('link', { name: /^Message \d+$/ }).click();
  await sees(page, 'Ask <i>purchasing</i>.');
  await page.goto(`/parked/${misspelt.id}`);
  await sees(page, `Rule ${name} corrected it, as revision 1.`);
});
