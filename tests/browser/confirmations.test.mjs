// What an operator confirms in the console is what happens.

import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';

import { startInstallation, until } from './installation.mjs';
import { browserAt, correct, faults, isAccessible, park, press, sees, signIn, tab } from './visitor.mjs';

let site, page, rival;
const confirm = (page, name) => press(page.getByRole('dialog'), name);
const statusOf = async (id) => (await site.api(`/parked/${id}`)).status;

before(async () => {
  site = await startInstallation();
  page = await signIn(await tab(await browserAt(site), '/'), 'day-shift');
  rival = await signIn(await tab(await browserAt(site), '/'), 'night-shift');
});
after(() => site.stop());
afterEach(() => assert.deepEqual(faults.splice(0), []));

test('a message that failed after the question was asked is not deleted in place of the one that was shown', async () => {
  const [first, second] = [await park(site, 'wo', 'BAD WO-501'), await park(site, 'wo', 'BAD WO-502', 'waiting')];
  await page.goto('/parked?key=wo');
  await press(page, 'Delete all…');
  await sees(page, 'Delete 1 message?');
  await sees(page.getByRole('dialog'), `message ${first}`);
  await site.api(`/parked/${first}/delete`, '{}');
  await until('the second to fail', async () => (await statusOf(second)) === 'hold');
  await confirm(page, 'Delete');
  await sees(page, 'Deleted 0 messages. 1 had changed since the preview');
  assert.equal(await statusOf(second), 'hold');
});

test('a revision that someone saved after the question was asked is not sent', async () => {
  const id = await park(site, 'revised', 'BAD one');
  const cases = [
    [`/parked/${id}`, 'Retry…', 'is now at revision 1', 'one', 'two'],
    ['/parked?key=revised', 'Retry all…', 'Retried 0 messages. 1 had changed', 'two', 'three'],
  ];
  for (const [path, button, told, old, replacement] of cases) {
    await page.goto(path);
    await press(page, button);
    await page.getByRole('dialog').waitFor();
    await rival.goto(`/parked/${id}`);
    await press(rival, 'Edit');
    await correct(rival, old, replacement);
    await press(rival, 'Save');
    await sees(rival, 'Saved revision');
    await confirm(page, 'Retry');
    await sees(page, told);
  }
  assert.equal((await site.api(`/parked/${id}`)).history.length, 1);
});

test('deleting all says that waiting messages go too, is in the history of each, and can be undone', async () => {
  const [first, second] = [await park(site, 'all', 'BAD first'), await park(site, 'all', 'healthy', 'waiting')];
  await page.goto('/parked?key=all&status=all');
  await press(page, 'Delete all…');
  await sees(page, '1 of them has not failed, and is only waiting its turn');
  await isAccessible(page);
  await page.getByLabel('Why?').fill('by mistake');
  await confirm(page, 'Delete');
  await sees(page, 'Deleted 2 messages.');
  await page.goto(`/parked/${second}`);
  await sees(page, 'Deleted by day-shift, with 1 other');
  await page.goto('/audit');
  const entry = page.getByRole('row', { name: /by mistake/ });
  await entry.getByRole('link', { name: String(second), exact: true }).waitFor();
  await press(entry, 'Undo…');
  await sees(page, 'Undo the deletion for 2 messages?');
  await confirm(page, 'Undo');
  await sees(page, 'Undone for 2 messages.');
  assert.deepEqual([await statusOf(first), await statusOf(second)], ['hold', 'waiting']);
});

test('after Back, the form shows the filter that the buttons use', async () => {
  await park(site, 'back', 'BAD earlier');
  await page.goto('/parked?text=earlier');
  await page.getByRole('searchbox').fill('something else');
  await page.getByLabel('Status').selectOption('all');
  await press(page, 'Search');
  await sees(page, 'No message matches');
  await page.goBack();
  await page.getByRole('button', { name: 'Delete all…' }).waitFor();
  const shown = [await page.getByRole('searchbox').inputValue(), await page.getByLabel('Status').inputValue()];
  assert.deepEqual(shown, ['earlier', '']);
});
