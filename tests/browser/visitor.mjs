// What a person does in a browser.

import assert from 'node:assert/strict';

import { axeSource, PASSWORD, PATIENCE, until } from './installation.mjs';

/** Scripts' errors, and what the content policy refused, in every browser. */
export const faults = [];

/** A browser with cookies of its own. */
export async function browserAt(site, options = {}) {
  const context = await site.browser.newContext({ baseURL: site.url, ...options });
  context.setDefaultTimeout(PATIENCE);
  context.on('weberror', (fault) => faults.push(fault.error().message));
  context.on('console', (line) => /Content.Security.Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  return context;
}

export async function tab(context, path) {
  const page = await context.newPage();
  await page.goto(path);
  return page;
}

export const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
export const sees = (page, text) => page.getByText(text).first().waitFor();

/** Waits for every region of the page, since each is drawn by itself. */
export async function isDrawn(page) {
  await page.locator('h1').waitFor();
  await until('the page to be drawn', async () => !(await page.getByText(/^(Loading|Reading the topic)…$/).count()));
}

export async function signIn(page, name) {
  await page.getByLabel('Name').fill(name);
  await page.getByLabel('Password').fill(PASSWORD);
  await page.keyboard.press('Enter');
  await page.locator('.who').waitFor();
  return page;
}

/** Sends to cqin, and answers with the id of the parked message once it has that status. */
export async function park(site, key, body, status = 'hold') {
  const { offset } = await site.api(`/queues/cqin/messages?key=${key}`, body);
  const find = async () =>
    (await site.api(`/parked?key=${key}&status=${status}`)).items.find((row) => row.offset === offset);
  return (await until(`${key} to be parked`, find)).id;
}

/** Types over the first `old` in the editor. */
export async function correct(page, old, replacement) {
  await page.locator('textarea').evaluate((area, old) => {
    if (!area.value.includes(old)) throw new Error(`the editor has no ${old}`);
    area.focus();
    area.setSelectionRange(area.value.indexOf(old), area.value.indexOf(old) + old.length);
  }, old);
  await page.keyboard.insertText(replacement);
}

export async function isAccessible(page) {
  await page.evaluate(`${axeSource}; null`);
  const { violations } = await page.evaluate(() => axe.run({ resultTypes: ['violations'], preload: false }));
  const serious = violations.filter(({ impact }) => ['serious', 'critical'].includes(impact));
  assert.deepEqual(
    serious.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
    [],
  );
}
