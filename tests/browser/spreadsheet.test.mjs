// The spreadsheet round trip in the console.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { after, afterEach, before, test } from 'node:test';

import { startInstallation } from './installation.mjs';
import { browserAt, faults, isAccessible, park, press, sees, signIn, tab } from './visitor.mjs';

let site;
const order = (item, account) => `{"item":"${item}","account":"${account}"}`;

before(async () => {
  site = await startInstallation();
});
after(() => site.stop());
afterEach(() => assert.deepEqual(faults.splice(0), []));

test('ticked fields are exported as the reader’s Excel expects, and the edited file is previewed and applied', async () => {
  for (const item of ['001', '002', '003']) await park(site, item, order(item, 'BAD'));
  const page = await signIn(await tab(await browserAt(site, { locale: 'de-DE' }), '/'), 'day-shift');
  const dialog = page.getByRole('dialog');
  await page.goto('/parked');
  await press(page, 'Export fields…');
  await page.getByLabel('Other fields').fill('account');
  await press(dialog, 'Export');
  await sees(page, '"account" is not a field');
  await page.getByLabel('Other fields').fill('$.account');
  await page.getByLabel('$.item').check();
  await isAccessible(page);
  const [download] = await Promise.all([page.waitForEvent('download'), press(dialog, 'Export')]);
  const exported = await readFile(await download.path(), 'utf8');
  assert.match(exported, /^\ufeff"id";"revision";"record";"key";"error";"\$\.item";"\$\.account"\r\n/);

  const saved = exported
    .replace('001;"BAD"', '1;<b>6000</b>')
    .replace('002;"BAD"', '2;#N/A')
    .replace('003;"BAD"', '3;6200');
  const choose = (text) =>
    page.getByLabel('File').setInputFiles({ name: 'accounts.csv', mimeType: 'text/csv', buffer: Buffer.from(text) });
  await press(page, 'Import…');
  await choose('item;account');
  await press(dialog, 'Preview');
  await sees(page, 'No row has the headings id and revision');
  await choose(exported.replace('"BAD"', 'forgotten'));
  await press(dialog, 'Preview');
  await sees(page, '1 message would change.');
  await choose(saved);
  await press(dialog, 'Preview');
  await sees(page, '$.account BAD → <b>6000</b>');
  await sees(page, /Row 3, message \d+: "#N\/A" in \$\.account is a spreadsheet's error/);
  await sees(page, 'Not written: 3 cells of $.item with only another spelling, such as “1” for “001” in row 2.');
  await isAccessible(page);
  await press(dialog, 'Correct 2 messages');
  await sees(page, 'Corrected 2 messages. 2 delivered.');
  const sent = site.target.accepted.map(({ body }) => String(body));
  assert.deepEqual(sent.sort(), [order('001', '<b>6000</b>'), order('003', '6200')]);
});
