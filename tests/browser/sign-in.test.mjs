// Signing in and out, with several tabs, a proxy, and a database that goes away.

import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';

import { startInstallation, until } from './installation.mjs';
import { browserAt, correct, faults, isAccessible, park, press, sees, signIn, tab } from './visitor.mjs';

let site, id;

const signedIn = async (name, path = '/', options = {}) =>
  signIn(await tab(await browserAt(site, options), path), name);
const cookieOf = async (page) => (await page.context().cookies()).find(({ name }) => name.endsWith('-session'));
const statusWith = async ({ name, value }) =>
  (await fetch(`${site.url}/api/v1/parked`, { headers: { cookie: `${name}=${value}` } })).status;
const singleSignOn = (page) => page.getByRole('link', { name: 'Use single sign-on' }).click({ noWaitAfter: true });

before(async () => {
  site = await startInstallation({ postgres: true, groupsInToken: true });
  id = await park(site, 'secret', 'BAD salary');
});
after(() => site.stop());
afterEach(async () => {
  for (const context of site.browser.contexts()) await context.close();
  assert.deepEqual(faults.splice(0), []);
});

test('signing out ends the earlier sign-in of the browser too, and clears its other tabs', async () => {
  const message = await signedIn('day-shift', `/parked/${id}`);
  const [earlier, browse] = [await cookieOf(message), await tab(message.context(), '/browse?queue=cqin&from=earliest')];
  const again = await signIn(await tab(message.context(), '/sign-in'), 'day-shift');
  const later = await cookieOf(again);
  for (const page of [message, browse]) await sees(page, 'BAD salary');
  assert.deepEqual([await statusWith(earlier), await statusWith(later)], [401, 200]);

  await press(again, 'Sign out');
  for (const page of [message, browse]) {
    await sees(page, 'Your sign-in has ended.');
    assert.doesNotMatch(await page.content(), /salary/);
  }
  assert.equal(await statusWith(later), 401);
  await sees(await signIn(message, 'day-shift'), 'BAD salary');
});

test('a tab takes the name and the role of whoever signs in next, and does nothing under the old name', async () => {
  const page = await signedIn('day-shift', '/endpoints');
  await page.getByRole('button', { name: 'Pause' }).waitFor();
  const other = await signIn(await tab(page.context(), '/sign-in'), 'helpdesk');
  await sees(page, 'helpdesk viewer');
  await sees(page, 'No outage is known.');
  assert.equal(await page.getByRole('button', { name: 'Pause' }).count(), 0);

  await other.goto('/sign-in');
  await signIn(other, 'day-shift');
  await press(page, 'Pause');
  // This tab now misses the news.
  await page.route('**/sign-in/current', (route) => route.abort());
  await other.goto('/sign-in');
  await signIn(other, 'night-shift');
  await press(page.getByRole('dialog'), 'Pause');
  await sees(page.getByRole('dialog'), 'now signed in as night-shift, so nothing was done');
  assert.notEqual((await site.api('/endpoints')).items[0].state, 'paused');
});

test('an unsaved edit is out of sight while its author is not signed in, and then comes back', async () => {
  const page = await signedIn('day-shift', `/parked/${id}`);
  await press(page, 'Edit');
  await correct(page, 'salary', 'salary of May');
  await page.context().clearCookies();
  await page.getByRole('heading', { name: 'Your sign-in has ended' }).waitFor();
  await page.keyboard.press('Escape');
  await page.keyboard.press('Escape');
  assert.doesNotMatch(await page.content(), /salary/);
  await isAccessible(page);
  const opened = page.context().waitForEvent('page');
  await page.getByRole('link', { name: 'Sign in in a new tab' }).click();
  const other = await signIn(await opened, 'night-shift');
  await sees(page, 'night-shift is signed in now');
  assert.equal(await page.locator('textarea').count(), 0);
  await other.goto('/sign-in');
  await signIn(other, 'day-shift');
  assert.equal(await page.locator('textarea').inputValue(), 'BAD salary of May');
  await press(page, 'Save');
  await sees(page, 'Edited by day-shift');
});

test('a sign-in that has expired leads to the form and back, from a page and from Export', async () => {
  const page = await signedIn('day-shift', '/parked?text=salary');
  await sees(page, 'unknown site');
  await page.context().clearCookies();
  await page.waitForURL('**/sign-in?*');
  await sees(page, 'Your sign-in has ended.');
  await signIn(page, 'day-shift');
  assert.equal(new URL(page.url()).search, '?text=salary');

  await page.route('**/sign-in/current', (route) => route.abort());
  await page.context().clearCookies();
  await sees(page, 'Your sign-in has ended; sign in again.');
  await page.getByRole('link', { name: 'Export CSV' }).click();
  await sees(page, 'Your sign-in has ended. Sign in again to carry on.');
  await signIn(page, 'day-shift');
  assert.equal(new URL(page.url()).search, '?text=salary');
});

test('a user who is removed and put back must sign in again', async () => {
  const user = `auth.users.temp = { password_hash = "${site.hash}", role = "viewer" }`;
  const reloadWith = (text) => site.include(text) ?? site.api('/reload', '{}');
  await reloadWith(user);
  const page = await signedIn('temp');
  await page.goto('about:blank');
  await reloadWith('');
  await reloadWith(user);
  await page.goto('/audit');
  await page.waitForURL('**/sign-in?next=%2Faudit');
  await sees(await signIn(page, 'temp'), 'temp viewer');
});

test("a proxy's own login does not get in the way of a sign-in", async () => {
  const extraHTTPHeaders = { authorization: `Basic ${btoa('proxy:secret')}` };
  const page = await signedIn('day-shift', '/parked', { extraHTTPHeaders });
  await sees(page, 'unknown site');
  const download = page.waitForEvent('download');
  await page.getByRole('link', { name: 'Export CSV' }).click();
  assert.equal((await download).suggestedFilename(), 'parked.csv');
});

test('single sign-on that is begun in two tabs ends in both, each on its own page', async () => {
  const context = await browserAt(site);
  const [paths, pages] = [['/endpoints', '/audit?queue=cqin'], []];
  const held = { interaction: [], token: [] };
  const delay = (url) => new Promise((release) => held[url.split('/')[1]]?.push(release) ?? release());
  Object.assign(site.provider, { account: 'admin', delay });
  for (const path of paths) {
    pages.push(await tab(context, path));
    await singleSignOn(pages.at(-1));
    await until('the provider to be reached', () => held.interaction.length === pages.length);
  }
  // Both are back from the provider before either's code is redeemed.
  for (const [at, release] of held.interaction.entries()) {
    release();
    await until('a code to be presented', () => held.token.length > at);
  }
  site.provider.delay = null;
  for (const release of held.token) release();
  for (const [at, page] of pages.entries()) {
    await sees(page, 'oidc:admin operator');
    assert.equal(page.url(), site.url + paths[at]);
  }
  assert.equal((await context.cookies()).filter(({ name }) => name.includes('-oidc')).length, 0);
});

test('single sign-ons that are never finished do not pile up in the browser', async () => {
  const context = await browserAt(site);
  for (let round = 0; round < 12; round++)
    await context.request.get(`/sign-in/oidc?next=/parked?text=${'x'.repeat(900)}`, { maxRedirects: 0 });
  assert.equal((await context.cookies()).length, 2);
});

test('the audit trail has the name that only UserInfo knows, and a sign-in does not depend on it', async () => {
  for (const [lacksUserInfo, name] of [
    [false, 'oidc:plant.admin'],
    [true, 'oidc:admin'],
  ]) {
    Object.assign(site.provider, { account: 'admin', username: 'plant.admin', lacksUserInfo });
    const page = await tab(await browserAt(site), '/audit');
    await singleSignOn(page);
    await sees(page, `${name} operator`);
    await sees(page.locator('tbody tr').first(), name);
  }
});

test('while the database is away a page does not look signed out, and signing out works', async () => {
  const page = await signedIn('day-shift', `/parked/${id}`);
  const [cookie, other] = [await cookieOf(page), await tab(page.context(), `/parked/${id}`)];
  await sees(other, 'BAD salary');
  site.database.cut();
  await page.reload();
  await sees(page, 'You have not been signed out.');
  await press(page, 'Sign out');
  await sees(page, 'This browser is signed out.');
  await other.waitForURL('**/sign-in?*');
  site.database.mend();
  await until('the database', async () => (await fetch(`${site.url}/readyz`)).ok);
  await page.goto('/audit');
  await page.waitForURL('**/sign-in?next=%2Faudit');
  assert.equal(await statusWith(cookie), 401);
});
