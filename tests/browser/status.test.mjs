// What the console says of how things stand is true, for whoever looks, and a seek does what it counted.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { after, afterEach, before, test } from 'node:test';

import { PASSWORD, PATIENCE, startInstallation, until } from './installation.mjs';

let site, page, away;
let served = 0;
const inbox = mkdtempSync(`${tmpdir()}/siding-inbox-`);
const faults = [];

const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
const confirm = (page, name) => press(page.getByRole('dialog'), name);
const sees = (page, text) => page.getByText(text).first().waitFor();
const shows = (page, text) => page.getByText(text).count();
const send = (queue, lines) => site.api(`/queues/${queue}/messages/lines`, lines.join('\n'));
const numbered = (word, length) => Array.from({ length }, (_, number) => `${word} ${number}`);
const openAlerts = async () => (await site.api('/alerts?limit=1000')).items;
const remove = (queue) =>
  site.api('/parked/bulk', JSON.stringify({ action: 'delete', filter: { queue, status: 'open' } }));

async function signedIn(name) {
  const context = await site.browser.newContext({ baseURL: site.url });
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  page.on('pageerror', (error) => faults.push(error.message));
  await page.goto('/');
  await page.getByLabel('Name').fill(name);
  await page.getByLabel('Password').fill(PASSWORD);
  await page.keyboard.press('Enter');
  await page.getByRole('heading', { name: 'Overview' }).waitFor();
  return page;
}

before(async () => {
  site = await startInstallation();
  // At /words it refuses each message with that message as the error. Elsewhere it is unavailable.
  away = createServer((request, response) =>
    request.pipe(response.writeHead({ '/words': 422, '/busy': served++ % 2 ? 200 : 429 }[request.url] ?? 503)),
  );
  await once(away.listen(0, '127.0.0.1'), 'listening');
  const at = `http://127.0.0.1:${away.address().port}`;
  const queue = (name, endpoint, keys = 'max_try_count = 1') =>
    `queues.${name} = { topic = "${site.name}.${name}", mode = "continuous", endpoint = "${endpoint}", ${keys} }`;
  const user = (name, queue) =>
    `auth.users.${name} = { password_hash = "${site.hash}", role = "operator", queues = ["${queue}"] }`;
  site.include(
    [
      `endpoints.away = { type = "http", url = "${at}" }`,
      `endpoints.words = { type = "http", url = "${at}/words" }`,
      queue('endless', 'erp', 'max_try_count = 0, retry_backoff = ["1h"]'),
      `endpoints.busy = { type = "http", url = "${at}/busy", max_in_flight = "auto" }`,
      queue('paced', 'busy'),
      queue('stuck', 'away'),
      queue('edited', 'erp', 'max_try_count = 1, tracking.store_payload = true'),
      ...['noisy1', 'noisy2', 'noisy3'].map((name) => queue(name, 'words')),
      `sources.drop = { type = "directory", directory = "${inbox}", queue = "cqin" }`,
      user('planner', 'cqin'),
      user('porter', 'drop'),
    ].join('\n'),
  );
  site.run(['topics', 'create']);
  await site.api('/reload', '{}');
  page = await signedIn('day-shift');
});
after(async () => {
  await site.stop();
  away.close().closeAllConnections();
  rmSync(inbox, { recursive: true });
});
afterEach(() => assert.deepEqual(faults.splice(0), []));

test('messages that fail for ever need someone', async () => {
  await sees(page, 'Nothing needs you.');
  await send('endless', numbered('BAD', 200));
  await sees(page, 'has messages that fail and are retried without limit');
  assert.equal(await shows(page, 'Nothing needs you.'), 0);
  await page.getByRole('link', { name: 'Review these messages' }).click();
  await sees(page, 'unknown site');
  // The first failure opens the alert, and a deletion takes only what is parked by then.
  await until('all of them to fail', async () => (await site.api('/queues/endless')).parked.retry === 200);
  await remove('endless');
  await page.goto('/');
  await sees(page, 'Nothing needs you.');
});

test('a message that is to be retried at a time needs no one, and the overview says when it is due', async () => {
  await send('endless', ['BAD until tomorrow']);
  await sees(page, 'retried without limit');
  const at = new Date(Date.now() + 86_400_000).toISOString();
  await site.api('/parked/bulk', JSON.stringify({ action: 'retry', filter: { queue: 'endless' }, at }));
  await sees(page, 'Nothing needs you.');
  const item = page.getByRole('listitem').filter({ hasText: 'endless has 1 message to be retried at' });
  assert.equal(await item.locator('time').getAttribute('datetime'), at);
  await remove('endless');
});

test('a seek skips what it counted, and asks to count again once someone else has moved the queue', async () => {
  await site.api('/queues/sqout/pause', '{}');
  await page.goto('/queues/sqout');
  await sees(page, 'Paused by an operator');
  await send('sqout', numbered('seen', 3));
  await press(page, 'Seek…');
  await page.getByLabel('Move to').selectOption('latest');
  await confirm(page, 'Count the effect');
  await sees(page, '3 messages would never be delivered');
  await site.api('/queues/sqout/seek', '{"to": 1}');
  await confirm(page, 'Seek');
  await sees(page, 'has been moved since this seek was counted');
  await confirm(page, 'Count the effect');
  await sees(page, '2 messages would never be delivered');
  await send('sqout', numbered('later', 40));
  await confirm(page, 'Seek');
  await sees(page, /2 messages skipped.* not skipped: 40\./);
  await press(page, 'Resume');
  await until('the later ones', () => site.target.accepted.length === 40);
  assert(site.target.accepted.every(({ body }) => body.includes('later')));
});

test('a stuck message can be set aside on its queue’s page, and its target stays down while the queue is paused', async () => {
  await page.goto('/endpoints');
  const row = page.getByRole('row', { name: /^away/ });
  await sees(row, 'It has not answered a message yet.');
  await send('stuck', ['one']);
  await sees(row, 'Siding keeps probing it');
  await site.api('/queues/stuck/pause', '{}');
  await sees(row, /Down for .* nothing is being sent to it now/);
  await page.goto('/');
  await sees(page, /End point away has been down for .*, as of its last try/);
  await site.api('/queues/stuck/resume', '{}');
  await page.goto('/queues/stuck');
  await press(page, 'Set the stuck message aside');
  await confirm(page, 'Set aside');
  await until('it to be held', async () => (await site.api('/queues/stuck')).parked.hold === 1);
  await remove('stuck');
});

test('tracking shows an edit, labels both payloads, and says where it cannot look', async () => {
  await site.api('/queues/edited/messages?key=WO-7', 'BAD site');
  const { id } = await until('it to be held', async () => (await site.api('/parked?key=WO-7&status=hold')).items[0]);
  await page.goto(`/parked/${id}`);
  await press(page, 'Edit');
  await page.locator('textarea').fill('good site');
  await press(page, 'Save and retry');
  await sees(page, '1 delivered');
  await page.goto('/tracking?search=WO-7');
  await sees(page, 'Revision 1 replaces the payload that was received.');
  assert.deepEqual(await page.locator('.timeline p:has(.badge)').allTextContents(), [
    'Delivered Revision 1',
    'Edited Revision 1',
    'Error',
    'Received',
  ]);
  for (const [name, text] of [
    [/as received/, 'BAD site'],
    [/as edited/, 'good site'],
  ]) {
    const href = await page.getByRole('link', { name }).getAttribute('href');
    assert.equal(await page.evaluate(async (href) => (await fetch(href)).text(), href), text);
  }
  await page.goto('/tracking?search=WO-8');
  await sees(page, /a queue that is not tracked: endless/);
  await sees(page, /a seek skipped it/);
  await page.goto('/audit?queue=edited');
  await page.getByRole('row', { name: /test Send offset 0 of edited-/ }).waitFor();
});

test('under 150 newer alerts, lost records come first and a limited user still sees their own', async () => {
  await send('cqin', ['BAD planned']);
  await until('its alert', async () => (await openAlerts()).some(({ queue }) => queue === 'cqin'));
  const letters = [...'ghijklmn'];
  const errors = letters.flatMap((first) => letters.map((second) => `the ${first}${second} is wrong`));
  for (const queue of ['noisy1', 'noisy2', 'noisy3']) await send(queue, errors);
  await until('the noise', async () => (await openAlerts()).length > 150);

  // Making Kafka lose records takes its admin API, so the oldest alert is added to the real ones, on a page of its own.
  const lost = {
    id: 0,
    kind: 'records_lost',
    queue: 'sqout',
    subject: 'sqout-0',
    explanation: 'Kafka discarded offsets 5 to 11',
  };
  await page.route('**/api/v1/alerts?*', async (route) => {
    const isLast = new URL(route.request().url()).searchParams.has('after');
    await route.fulfill({ json: isLast ? { items: [lost] } : { items: await openAlerts(), next: '1' } });
  });
  await page.goto('/');
  await sees(page.locator('.attention li').first(), 'has lost messages');
  await page.unrouteAll({ behavior: 'wait' });

  const planner = await signedIn('planner');
  await planner.goto('/alerts');
  await planner.getByRole('row', { name: /Messages held cqin/ }).waitFor();
  assert.equal(await planner.getByRole('row').count(), 2);
  await planner.context().close();
});

test('a limited user is offered nothing that would be refused, and sees what was done to their end point', async () => {
  await site.api('/endpoints/erp/pause', '{"note": "upgrade"}');
  const planner = await signedIn('planner');
  for (const [path, text] of [
    ['/', 'End point erp has been paused'],
    ['/endpoints', 'Paused by an operator'],
    ['/alerts', 'Messages held'],
    ['/nodes', 'is limited to cqin'],
    ['/audit', 'end point erp'],
  ]) {
    await planner.goto(path);
    await sees(planner, text);
    assert.equal(await planner.getByRole('button', { name: /Resume|Pause|test notice|Reload/ }).count(), 0, path);
  }
  assert.equal(await planner.getByRole('link', { name: 'Nodes' }).count(), 0);
  await planner.context().close();
  await page.goto('/endpoints');
  await press(page, 'Resume');
  await sees(page, 'Resumed erp.');
});

test('a user who is limited to a source gets an answer on every page', async () => {
  const porter = await signedIn('porter');
  for (const [path, text] of [
    ['/', 'Nothing needs you.'],
    ['/browse', 'You have no topic to browse'],
    ['/instances', 'No queue matches'],
    ['/endpoints', 'No end point serves your queues'],
    ['/alerts', 'No alert is open'],
    ['/tracking', 'Search for a record'],
    ['/audit?queue=drop', 'No one has done anything here yet'],
  ]) {
    await porter.goto(path);
    await sees(porter, text);
    assert.equal(await porter.getByRole('alert').count(), 0, path);
  }
  await porter.context().close();
});

test('the pages show a throttled end point with its plot, a pause that ends, and each interface', async () => {
  await site.api('/queues/paced/messages/lines?system=<b>GIS</b>&interface=MXASSET', numbered('asset', 6).join('\n'));
  await page.goto('/endpoints');
  const row = page.getByRole('row', { name: /^busy/ });
  await sees(row, 'Throttled');
  await row.getByRole('img', { name: /in flight of \d+, replies in/ }).waitFor();

  await page.goto('/systems');
  await page.getByRole('heading', { name: '<b>GIS</b>' }).waitFor();
  await page.getByRole('row', { name: /MXASSET.*paced.*busy.*Delivering.* 6\b/ }).waitFor();

  await page.goto('/endpoints');
  await press(row, 'Pause');
  await page.getByLabel('Until').fill('2099-01-31T06:00');
  await confirm(page, 'Pause');
  await sees(row, /Paused by an operator.*until.*2099/);
  await press(row, 'Resume');
  await row.getByRole('button', { name: 'Pause' }).waitFor();
});
