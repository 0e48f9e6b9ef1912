// Proving delivery, filtering the audit trail and erasing a person in the console; and what a monitor is shown.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { after, afterEach, before, test } from 'node:test';

import { startInstallation } from './installation.mjs';
import { browserAt, faults, isAccessible, park, press, sees, signIn, tab } from './visitor.mjs';

let site;
let held;
const visit = async (name) => signIn(await tab(await browserAt(site), '/'), name);

async function downloaded(page, click) {
  const [download] = await Promise.all([page.waitForEvent('download'), click()]);
  return readFile(await download.path(), 'utf8');
}

before(async () => {
  site = await startInstallation();
  held = await park(site, 'WO-1', '{"name":"Lena Plain","site":"BAD"}');
});
after(() => site.stop());
afterEach(() => assert.deepEqual(faults.splice(0), []));

test('a monitor can open every page of the menu and a message, and is shown none of its content', async () => {
  const page = await visit('watcher');
  const menu = await page.locator('nav a').evaluateAll((links) => links.map((link) => link.getAttribute('href')));
  assert(menu.includes('/parked') && !menu.includes('/browse') && !menu.includes('/tracking'));
  for (const path of [...menu, `/parked/${held}`]) {
    await page.goto(path);
    await page.getByRole('heading', { level: 1 }).waitFor();
    await page.getByText('Loading…').first().waitFor({ state: 'detached' });
    assert.equal(await page.locator('.problem').count(), 0, path);
    assert.doesNotMatch(await page.locator('main').innerText(), /Lena|WO-1/, path);
  }
  await sees(page, 'Your role shows no payloads');
});

test('a list is reconciled, a period exported, and a reading found in the audit trail', async () => {
  const page = await visit('day-shift');
  const dialog = page.getByRole('dialog');
  await page.goto('/tracking');
  await press(page, 'Reconcile a list…');
  const buffer = Buffer.from('Order\r\nWO-1\r\n<b>WO-9</b>\r\n');
  await page.getByLabel(/^File/).setInputFiles({ name: 'orders.csv', mimeType: 'text/csv', buffer });
  await press(dialog, 'Reconcile');
  await sees(page, '1 parked, 1 never seen');
  await sees(page, '<b>WO-9</b>');
  await isAccessible(page);
  assert.match(await downloaded(page, () => press(dialog, 'Download as CSV')), /"WO-1","parked"/);
  await press(dialog, 'Cancel');
  await press(page, 'Export a period…');
  await page.getByLabel('From').fill('2020-01-01T00:00');
  assert.match(await downloaded(page, () => press(dialog, 'Export')), /"WO-1","parked"/);
  await sees(page, 'The period is older than');

  await page.goto(`/parked/${held}`);
  await sees(page, 'Lena Plain');
  await page.goto('/audit');
  await page.getByLabel('Action', { exact: true }).fill('read');
  await press(page, 'Show');
  await page.waitForURL(/action=read/);
  const trail = await downloaded(page, () => page.getByRole('link', { name: 'Export CSV' }).click());
  assert.match(trail, /^.*\n.*"day-shift","read".*\n$/);
});

test('an open message is erased only once it has been named and ticked', async () => {
  const page = await visit('day-shift');
  const dialog = page.getByRole('dialog');
  await page.goto('/tracking');
  for (const ticks of [false, true]) {
    await press(page, 'Erase…');
    await dialog.getByLabel('Value').last().fill('lena plain');
    await press(dialog, 'Preview');
    await dialog.getByLabel('Erase these too').setChecked(ticks);
    await isAccessible(page);
    await press(dialog, 'Erase');
    await sees(page, ticks ? 'Erased 1 parked message' : 'Open messages that still hold it: 1');
  }
  assert.deepEqual((await site.api('/parked?status=all')).items, []);
});
