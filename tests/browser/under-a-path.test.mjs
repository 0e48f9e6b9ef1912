// The console under a path, behind nginx, which answers 404 to any address outside that path.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startInstallation, until } from './installation.mjs';
import { browserAt, correct, faults, isDrawn, park, press, sees, signIn, tab } from './visitor.mjs';

for (const [does, nginx] of [
  ['keeps', ''],
  ['takes off', '/'],
]) {
  test(`every page, link and sign-in stays under the path when the proxy ${does} that path`, async (t) => {
    const site = await startInstallation({ nginx });
    t.after(() => site.stop());
    const [context, id] = [await browserAt(site), await park(site, 'PO-1', '{"site":"BAD"}')];
    const [{ origin }, strays] = [new URL(site.url), []];
    const isOutside = (url) => url.startsWith(`${origin}/`) && !url.startsWith(`${site.url}/`);
    context.on('request', (request) => isOutside(request.url()) && strays.push(request.url()));

    const page = await signIn(await tab(context, `${site.url}/parked/${id}`), 'day-shift');
    assert.equal(page.url(), `${site.url}/parked/${id}`);
    const sections = await page.locator('nav a').evaluateAll((links) => links.map((link) => link.href));
    for (const address of [...sections, `${site.url}/queues/cqin`, `${site.url}/absent`, page.url()]) {
      await page.goto(address);
      await isDrawn(page);
      const addresses = await page
        .locator('[href], form[action]')
        .evaluateAll((all) => all.map((it) => it.href ?? it.action));
      assert.deepEqual(addresses.filter(isOutside), [], address);
    }
    await press(page, 'Edit');
    await correct(page, 'BAD', 'BEDFORD');
    await press(page, 'Save and retry');
    await until('it to be delivered', () => site.target.accepted.length === 1);
    await sees(page, '1 delivered');

    // A page that refreshes itself may find the sign-in ended, and leave for the form with itself as the way back.
    await page.goto(`${site.url}/browse`);
    await isDrawn(page);
    await press(page, 'Sign out');
    await sees(page, 'Use single sign-on');
    site.provider.account = 'admin';
    await page.getByText('Use single sign-on').click();
    await page.locator('.who').waitFor();
    assert.deepEqual([page.url(), strays, faults], [`${site.url}/`, [], []]);
  });
}
