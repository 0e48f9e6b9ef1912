// Addresses that are shared, mistyped or searched by, and pages on a phone.

import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';

import { startInstallation, until } from './installation.mjs';
import { browserAt, faults, isAccessible, isDrawn, park, sees, signIn, tab } from './visitor.mjs';

let site, page, id;

before(async () => {
  site = await startInstallation();
  page = await signIn(await tab(await browserAt(site), '/'), 'day-shift');
  id = await park(site, 'WO-1003', 'BAD ÜBERGABE');
});
after(() => site.stop());
afterEach(() => assert.deepEqual(faults.splice(0), []));

test('the search box finds keys, and words in any case and encoding, with space around them', async () => {
  const latin = await park(site, 'latin', Buffer.from('BAD Übergabe', 'latin1'));
  const wide = await park(site, 'wide', Buffer.concat([Buffer.from('\ufeffübergabe', 'utf16le'), Buffer.from('BAD ')]));
  for (const [text, expected] of [
    ['WO-1003', [id]],
    ['o-100 ', [id]],
    ['übergabe', [id, latin, wide]],
  ]) {
    await page.goto('/parked');
    await page.getByRole('searchbox').fill(text);
    await page.keyboard.press('Enter');
    await page.waitForURL('**/parked?text=*');
    await page.locator('td.first a').first().waitFor();
    assert.deepEqual(
      await page.locator('td.first a').allTextContents(),
      expected.map((id) => `Message ${id}`),
    );
  }
});

test('every page names a parameter that it does not know, and shows nothing until it is left out', async () => {
  const menu = await page.locator('nav a').evaluateAll((links) => links.map((link) => link.pathname));
  assert(menu.includes('/audit'));
  for (const path of [...menu, `/parked/${id}`, '/queues/cqin']) {
    assert.equal((await page.goto(`${path}?%3Cb%3Esite=1`)).status(), 400, path);
    await sees(page, 'does not know the parameter “<b>site”');
    assert.equal(await page.getByRole('button').count(), 0);
  }
  for (const [query, fault] of [
    ['queu=sqout', 'Is “queue” meant?'],
    ['limit=1', 'does not know the parameter “limit”'],
    ['key=', '“key” has no value'],
    ['status=deleted', '“status” is given more than once'],
  ]) {
    await page.goto(`/parked?status=hold&${query}`);
    await sees(page, fault);
  }
  await isAccessible(page);
  await page.getByRole('link', { name: 'Open the page without it' }).click();
  await sees(page, `Message ${id}`);
  assert.equal(page.url(), `${site.url}/parked?status=hold`);
});

test('every link between the pages is one that its page takes', async () => {
  const [found, kinds] = [['/', '/tracking?search=WO-1003', '/alerts?all=true'], new Set()];
  for (const address of found) {
    assert.equal((await page.goto(address)).status(), 200, address);
    await isDrawn(page);
    const links = await page.locator('a[href^="/"]').evaluateAll((all) => all.map((a) => a.pathname + a.search));
    for (const link of links.filter((link) => !link.startsWith('/api/'))) {
      const kind = link.replace(/\d+|=[^&]*/g, '');
      if (!kinds.has(kind)) found.push(link);
      kinds.add(kind);
    }
  }
  assert(kinds.has('/parked?queue&status') && kinds.has('/browse?queue'), [...kinds].join(' '));
});

test('a mistyped address, and an export with a bad filter, are pages that lead back', async () => {
  for (const path of ['/parkd', '/parked/', '/sign-out', '/assets/none.js']) {
    await page.goto(path);
    await sees(page, `There is no page at ${path}.`);
  }
  await isAccessible(page);
  await page.goto('/parked?status=held');
  await page.getByRole('link', { name: 'Export CSV' }).click();
  await page.getByRole('heading', { name: 'That did not work' }).waitFor();
  await sees(page, '"held" is not a status');
  await page.getByRole('link', { name: 'Go back' }).click();
  await page.waitForURL('**/parked?status=held');

  const stranger = await tab(await browserAt(site), '/parkd');
  await stranger.getByRole('heading', { name: 'Sign in' }).waitFor();
  await stranger.context().close();
});

test('on a phone no cell runs into the next, and a long name leaves room for Sign out', async () => {
  const name = 'integration.operations.second-shift@subsidiary.of-a-long-named-group.example.com';
  Object.assign(site.provider, { account: 'admin', username: name });
  await until('an alert', async () => (await site.api('/alerts')).items.length);
  const phone = await tab(await browserAt(site), '/');
  await phone.getByRole('link', { name: 'Use single sign-on' }).click();
  await sees(phone, name);
  for (const width of [320, 390, 600])
    for (const path of ['/alerts?all=true', '/audit', '/nodes', '/parked', '/queues/cqin']) {
      await phone.setViewportSize({ width, height: 700 });
      await phone.goto(path);
      await phone.locator('td').first().waitFor();
      await isDrawn(phone);
      const overflowing = await phone
        .locator('td')
        .evaluateAll((cells) =>
          cells.filter((cell) => cell.scrollWidth > cell.clientWidth + 1).map((c) => c.textContent),
        );
      assert.deepEqual(overflowing, [], `${path} at ${width}`);
      const button = await phone.getByRole('button', { name: 'Sign out' }).boundingBox();
      assert(button.x >= 0 && button.x + button.width <= width, `${path} at ${width}`);
      assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), width, path);
    }
  await phone.context().close();
});
