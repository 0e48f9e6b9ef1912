// Repairing many messages in the console.

import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';

import { startInstallation, until } from './installation.mjs';
import { browserAt, correct, faults, isAccessible, park, press, sees, signIn, tab } from './visitor.mjs';

let site, page;
const dialog = () => page.getByRole('dialog');
const order = (number, site) => `{"ponum":"PO-${number}","siteid":"${site}","total":10.50}`;
const sent = () => site.target.accepted.splice(0).map(({ body }) => String(body));

async function parkOrders(count, siteid) {
  await site.api('/queues/cqin/messages/lines', Array.from({ length: count }, (_, n) => order(n, siteid)).join('\n'));
  const held = async () => (await site.api(`/parked?status=hold&text=${siteid}`)).items;
  await until('them to be held', async () => (await held()).length === count);
  return held();
}

before(async () => {
  site = await startInstallation();
  page = await signIn(await tab(await browserAt(site), '/'), 'day-shift');
});
after(() => site.stop());
afterEach(() => assert.deepEqual(faults.splice(0), []));

test('a few are corrected first, after a look at the differences, and then the rest', async () => {
  await parkOrders(12, 'BADFORD');
  await page.goto('/parked');
  await press(page, 'Correct all…');
  await page.getByLabel(/^Field/).fill('$.siteid');
  await page.getByLabel('New value').fill('wrong again');
  await press(dialog(), 'Preview');
  await sees(page, '12 messages would change.');
  await page.getByLabel('New value').fill('<b>"Bed"</b>');
  await page.getByLabel('How many').selectOption('trial');
  await press(dialog(), 'Preview');
  await sees(page, '$.siteid BADFORD → <b>"Bed"</b>');
  await isAccessible(page);
  await press(dialog(), 'Correct 5 messages');
  await sees(page, 'Corrected 5 messages. 5 delivered.');
  await press(page, 'Correct the rest…');
  await press(dialog(), 'Correct 7 messages');
  await sees(page, 'Corrected 7 messages. 7 delivered.');
  assert.deepEqual(sent().sort(), Array.from({ length: 12 }, (_, n) => order(n, '<b>\\"Bed\\"</b>')).sort());
});

test('once one edit is delivered, the rest of its group is offered the same', async () => {
  const [first] = await parkOrders(4, 'BADFROD');
  await page.goto(`/parked/${first.id}`);
  await press(page, 'Edit');
  await correct(page, 'BADFROD', 'BEDFORD');
  await press(page, 'Save and retry');
  await sees(page, '3 more in this group have siteid BADFROD. Correct them the same way?');
  await press(page, 'Correct them…');
  await press(dialog(), 'Correct 3 messages');
  await sees(page, 'Corrected 3 messages. 3 delivered.');
  assert.deepEqual(
    sent().sort(),
    [0, 1, 2, 3].map((n) => order(n, 'BEDFORD')),
  );
  await page.getByText('Correct them the same way?').waitFor({ state: 'detached' });
});

test('a correction that was not retried is undone from its notice', async () => {
  const id = await park(site, 'undone', 'BAD text');
  await page.goto('/parked?key=undone');
  await press(page, 'Correct all…');
  await page.getByLabel('Old value').fill('text');
  await page.getByLabel('New value').fill('test');
  await page.getByLabel('Then').selectOption('never');
  await press(dialog(), 'Preview');
  await press(dialog(), 'Correct 1 message');
  await press(page, 'Undo…');
  await sees(page, 'Undo the correction for 1 message?');
  await press(dialog(), 'Undo');
  await sees(page, 'Undone for 1 message.');
  assert.equal((await site.api(`/parked/export?key=undone`)).items[0].payload, 'BAD text');
  await site.api(`/parked/${id}/delete`, '{}');
});

test('a group is given to someone with a note, set for tomorrow, and found under Mine', async () => {
  await park(site, 'period', 'EARLY entry');
  await park(site, 'else', 'BAD entry');
  await page.goto('/parked');
  const group = page.getByRole('listitem').filter({ hasText: 'the asset is missing' });
  await press(group, 'Assign…');
  await page.getByLabel('Note').fill('<i>opens</i> at six');
  await press(dialog(), 'Assign');
  await sees(group, 'day-shift');
  await sees(group, '<i>opens</i> at six');
  await press(group, 'Retry…');
  await page.getByLabel('When').selectOption('at');
  await press(dialog(), 'Retry');
  await sees(page, /1 message will be retried at .* 0?6:00:00/);
  await sees(group, /1 is due .* 0?6:00:00/);
  await page.getByRole('link', { name: 'Mine' }).click();
  await page.getByRole('row', { name: /period.*Due.*day-shift/ }).waitFor();
  assert.equal(await page.locator('tbody tr').count(), 1);
  await isAccessible(page);
});
