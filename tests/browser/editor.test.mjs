// The editor on a network that is slow or loses answers, and with payloads on one line.

import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';

import { startInstallation, until } from './installation.mjs';
import { browserAt, correct, faults, isAccessible, park, press, sees, signIn, tab } from './visitor.mjs';

let site, page;
const PAYLOAD = '**/api/v1/parked/*/payload*';
const area = () => page.locator('textarea');
const delivered = () => site.target.accepted.at(-1).body.toString();
const revisionsOf = async (id) => (await site.api(`/parked/${id}`)).revisions.length - 1;

async function edit(key, body) {
  const id = await park(site, key, body);
  await page.goto(`/parked/${id}`);
  await press(page, 'Edit');
  return id;
}

const onSave = (handle) =>
  page.route(PAYLOAD, (route) => (route.request().method() === 'PUT' ? handle(route) : route.fallback()));

/** The service gets the request as the page made it, and the page does not get the answer. */
const carryOut = async (route) =>
  route.fetch({ headers: { ...(await route.request().allHeaders()), origin: site.url } });

before(async () => {
  site = await startInstallation();
  page = await signIn(await tab(await browserAt(site, { viewport: { width: 1200, height: 600 } }), '/'), 'day-shift');
  page.on('dialog', (leaving) => leaving.accept());
});
after(() => site.stop());
afterEach(async () => {
  await page.unrouteAll({ behavior: 'ignoreErrors' });
  assert.deepEqual(faults.splice(0), []);
});

test('during a slow save nothing can be typed or discarded, and the page says so', async () => {
  await edit('slow', 'BAD slow');
  await correct(page, 'BAD', 'good');
  let release;
  const slow = new Promise((resolve) => (release = resolve));
  await onSave((route) => slow.then(() => route.continue()));
  await press(page, 'Save and retry');
  await sees(page, 'Saving… This cannot be called off.');
  await correct(page, 'slow', 'typed too late');
  assert.equal(await area().inputValue(), 'good slow');
  const discard = page.getByRole('button', { name: 'Discard' });
  assert(await discard.isDisabled());
  await discard.click({ force: true });
  assert.deepEqual([await page.getByRole('dialog').count(), await area().count()], [0, 1]);
  release();
  await sees(page, 'Saved revision 1 and retried it. 1 delivered.');
  assert.equal(delivered(), 'good slow');
});

test('Discard asks only if there is something to lose', async () => {
  const id = await edit('discard', '{"site":"BAD"}');
  await press(page, 'As it is');
  await press(page, 'Discard');
  await area().waitFor({ state: 'detached' });
  await press(page, 'Edit');
  await correct(page, 'BAD', 'good');
  await press(page, 'Discard');
  await press(page.getByRole('dialog'), 'Cancel');
  assert.equal(await area().inputValue(), '{\n  "site": "good"\n}');
  await press(page, 'Discard');
  await press(page.getByRole('dialog'), 'Discard');
  await area().waitFor({ state: 'detached' });
  assert.equal(await revisionsOf(id), 0);
});

test('a save whose answer is lost, replaced by a proxy or repeated is known as our own, and goes on', async () => {
  for (const [key, lose] of Object.entries({
    lost: (route) => route.abort(),
    replaced: (route) => route.fulfill({ status: 504, body: 'Gateway Timeout' }),
    repeated: (route) => route.continue(),
  })) {
    const id = await edit(key, `BAD ${key}`);
    await correct(page, 'BAD', 'good');
    await onSave((route) => carryOut(route).then(() => lose(route)));
    await press(page, 'Save and retry');
    await sees(page, 'Saved revision 1 and retried it. 1 delivered.');
    assert.deepEqual([delivered(), await revisionsOf(id)], [`good ${key}`, 1]);
  }
});

test('a save that cannot be looked up is called unknown, and a later one builds on it', async () => {
  for (const [key, more, revisions] of [
    ['same', '', 1],
    ['more', ' still', 2],
  ]) {
    const id = await edit(key, 'BAD text');
    await correct(page, 'BAD', 'good');
    await page.route(`**/api/v1/parked/${id}`, (route) => route.abort());
    await onSave((route) => carryOut(route).then(() => route.abort()));
    await press(page, 'Save');
    await sees(page, 'It is not known whether this was saved.');
    await press(page, 'Discard');
    await sees(page, 'discarding does not undo it');
    await press(page, 'Cancel');
    await page.unrouteAll({ behavior: 'wait' });
    await correct(page, 'good', `good${more}`);
    await press(page, 'Save and retry');
    await sees(page, `Saved revision ${revisions} and retried it. 1 delivered.`);
    assert.deepEqual([delivered(), await revisionsOf(id)], [`good${more} text`, revisions]);
  }
});

test('a different edit from another tab of ours is neither taken for this one nor blamed on someone else', async () => {
  const id = await edit('tabs', 'BAD tabs');
  const other = await tab(page.context(), `/parked/${id}`);
  await press(other, 'Edit');
  await correct(other, 'BAD', 'there');
  await press(other, 'Save');
  await sees(other, 'Saved revision 1');
  await other.close();
  await correct(page, 'BAD', 'here');
  await press(page, 'Save and retry');
  await sees(page, 'Revision 1 was saved under your name');
  assert.equal((await site.api(`/parked/${id}`)).status, 'hold');
});

test('the notice after a retry follows the message through a failure, an outage and its delivery', async () => {
  const id = await edit('notice', 'BAD notice');
  await correct(page, 'BAD', 'EARLY');
  await press(page, 'Save and retry');
  await sees(page, 'retried it. 1 failed again.');
  await page.context().setOffline(true);
  await sees(page, 'retried it. The outcome cannot be read just now.');
  await page.context().setOffline(false);
  site.target.isReady = true;
  await site.api(`/parked/${id}/retry`, '{}');
  await sees(page, 'retried it. 1 delivered.');
});

test('a notice that is dismissed stays away', async () => {
  let answer;
  await edit('dismissed', 'BAD dismissed');
  site.target.delay = new Promise((resolve) => (answer = resolve));
  await correct(page, 'BAD', 'good');
  await press(page, 'Save and retry');
  await sees(page, '1 not sent yet');
  await press(page, 'Dismiss');
  answer();
  await sees(page, 'It reached erp.');
  await page.waitForResponse('**/followers');
  assert.equal(await page.locator('.notice').count(), 0);
});

test('JSON and XML on one line are edited laid out, and only what is changed changes', async () => {
  const json = '\ufeff{"id": 12345678901234567890,"site" :"BAD", "price": 1.10, "name": "Zo\\u00eb, {x}"}\r\n';
  await edit('json', json);
  assert.equal((await area().inputValue()).split('\n')[2], '  "site": "BAD",');
  await correct(page, '"BAD"', '"BEDFORD"');
  await correct(page, '{x}"', '{x}",\n\t"urgent":   true');
  await sees(page, '"urgent": true');
  assert.equal(await page.locator('ins').first().textContent(), '  "site": "BEDFORD",');
  await isAccessible(page);
  await press(page, 'As it is');
  await correct(page, '1.10', ' 1.10');
  await press(page, 'Formatted');
  await press(page, 'Save and retry');
  await sees(page, '1 delivered');
  assert.equal(delivered(), json.replace('BAD', 'BEDFORD').replace('1.10', ' 1.10').replace('"}', '","urgent": true}'));

  const xml = '<?xml version="1.0"?>\r\n<PO><SITE>BAD</SITE><NOTE> </NOTE><LINE/></PO>';
  await edit('xml', xml);
  await correct(page, '  <SITE>BAD</SITE>\n', '  <SITE>NASHUA</SITE>\n  <ORG>A</ORG>\n');
  await press(page, 'Save and retry');
  await sees(page, '1 delivered');
  assert.equal(delivered(), xml.replace('BAD</SITE>', 'NASHUA</SITE><ORG>A</ORG>'));
});

test('Find brings its match into view, in a short payload, a wrapped line and one of several parts', async () => {
  const lines = (count) => Array.from({ length: count }, (_, line) => ({ line, text: 'a pump and its seal' }));
  for (const [key, body, wanted] of [
    ['short', JSON.stringify([lines(60), { site: 'BAD' }, lines(60)]), '"site":"bad"'],
    ['wrapped', `${'a word '.repeat(3000)}BAD${' a word'.repeat(3000)}`, 'bad'],
    ['parts', JSON.stringify([lines(10_000), { site: 'BAD' }, lines(10_000)]), '"site":"bad"'],
  ]) {
    await edit(key, body);
    await page.getByLabel('Find').fill(wanted);
    await page.keyboard.press('Enter');
    assert.equal(await area().getAttribute('rows'), '24');
    // The browser itself says which character is drawn at each corner of the part that can be seen.
    const [first, match, last] = await area().evaluate((area) => {
      const { left, right, top, bottom } = area.getBoundingClientRect();
      const at = (x, y) => document.caretPositionFromPoint(x, y).offset;
      return [
        at(left + 3, Math.max(top, 0) + 3),
        area.selectionStart,
        at(right - 30, Math.min(bottom, innerHeight) - 20),
      ];
    });
    assert(first < match && match < last && match > 3000, `${key}: ${[first, match, last]}`);
    await page.keyboard.insertText(key === 'wrapped' ? 'good' : '"site": "good"');
    await press(page, 'Save and retry');
    await until('the delivery', () => delivered() === body.replace('BAD', 'good'));
  }
});
