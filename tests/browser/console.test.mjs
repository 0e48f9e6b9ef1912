// The console as an operator uses it, in Chromium.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { after, afterEach, before, test } from 'node:test';

import { axeSource, PASSWORD, PATIENCE, startInstallation, until } from './installation.mjs';
import { isDrawn } from './visitor.mjs';

let site, page;
const faults = [];

async function visitor(path) {
  const context = await site.browser.newContext({ baseURL: site.url });
  context.setDefaultTimeout(PATIENCE);
  const page = await context.newPage();
  page.on('pageerror', (error) => faults.push(error.message));
  page.on(
    'console',
    (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  await page.goto(path);
  return page;
}

const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
const confirm = (page, name) => press(page.getByRole('dialog'), name);
const sees = (page, text) => page.getByText(text).first().waitFor();
const editorOf = (page) => page.locator('textarea');

async function signIn(page, name, password = PASSWORD) {
  await page.getByLabel('Name').fill(name);
  await page.getByLabel('Password').fill(password);
  await page.keyboard.press('Enter');
  return page;
}

/** Sends to cqin, and answers with the id of the parked message once it has that status. */
async function park(key, body, status = 'hold') {
  const { offset, partition } = await site.api(`/queues/cqin/messages?key=${key}`, body);
  const find = async () =>
    (await site.api(`/parked?key=${key}&status=${status}`)).items.find(
      (row) => row.offset === offset && row.partition === partition,
    );
  return (await until(`${key} to be parked`, find)).id;
}

/** Types over the first `old` in the editor, as a person would. */
async function correct(page, old, replacement) {
  await editorOf(page).evaluate((area, old) => {
    area.focus();
    area.setSelectionRange(area.value.indexOf(old), area.value.indexOf(old) + old.length);
  }, old);
  await page.keyboard.insertText(replacement);
}

async function beginEdit(page, id) {
  await page.goto(`/parked/${id}`);
  await press(page, 'Edit');
}

async function isAccessible(page, colorSchemes = ['light']) {
  await page.evaluate(`${axeSource}; null`);
  for (const colorScheme of colorSchemes) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => axe.run({ resultTypes: ['violations'], preload: false }));
    const serious = violations.filter(({ impact }) => ['serious', 'critical'].includes(impact));
    assert.deepEqual(
      serious.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
      [],
      `${page.url()} in ${colorScheme}`,
    );
  }
}

before(async () => {
  site = await startInstallation();
  page = await signIn(await visitor('/'), 'day-shift');
});
after(() => site.stop());
afterEach(() => assert.deepEqual(faults.splice(0), []));

test('a blocked queue is found from the overview, and drains once its message is corrected', async () => {
  await sees(page, 'Nothing needs you.');
  const broken = '\ufeff{\r\n  "id": 12345678901234567890,\n  "site": "BAD",\r\n  "name": "Zoë"\r\n}';
  await site.api('/queues/sqout/messages', broken);
  const backlog = Array.from({ length: 20 }, (_, number) => `{"n":${number}}`);
  await site.api('/queues/sqout/messages/lines', backlog.join('\n'));
  await sees(page, /sqout has been blocked for \d+\ss by a message that erp rejected. 20 are behind it./);
  await isAccessible(page, ['dark', 'light']);

  await page.getByRole('link', { name: 'Fix the message' }).click();
  await sees(page, '20 messages must wait for this one.');
  await sees(page, '12345678901234567890');
  await press(page, 'Edit');
  await correct(page, '"BAD"', '"BEDFORD');
  await sees(page, 'Not valid JSON');
  await correct(page, 'BEDFORD', 'BEDFORD"');
  await sees(page, /^Valid JSON/);
  assert.equal(await page.locator('ins').textContent(), '  "site": "BEDFORD",');
  await isAccessible(page, ['dark', 'light']);
  await page.getByLabel('Why?').fill('typo in the site');
  await press(page, 'Save and retry');
  await sees(page, 'Nothing is unread.');

  await page.getByRole('link', { name: 'Overview' }).click();
  await sees(page, 'Nothing needs you.');
  await page.getByRole('img', { name: /^21 delivered and 1 failed/ }).waitFor();
  assert.deepEqual(
    site.target.accepted.map(({ body }) => body),
    [broken.replace('BAD', 'BEDFORD'), ...backlog].map((text) => Buffer.from(text)),
  );
  await page.getByRole('link', { name: 'Audit' }).click();
  await page.getByRole('row', { name: /day-shift Edit Message 1 .* typo in the site/ }).waitFor();
});

test('a few of a group are tried first, then the rest after seeing the count, and no other group is touched', async () => {
  await site.api(
    '/queues/cqin/messages/lines',
    Array.from({ length: 12 }, (_, number) => `EARLY ${number}`).join('\n'),
  );
  const other = await park('other', 'BAD other');
  await page.goto('/parked');
  const group = page.getByRole('listitem').filter({ hasText: 'the asset is missing' });
  await group.getByText('12', { exact: true }).waitFor();
  await isAccessible(page);
  site.target.isReady = true;
  await press(group, 'Try 5 first');
  await confirm(page, 'Retry');
  await sees(page, 'Retried 5 messages. 5 delivered.');
  await press(group, 'Retry…');
  await sees(page, 'Retry 7 messages?');
  await isAccessible(page);
  await confirm(page, 'Retry');
  await sees(page, 'Retried 7 messages. 7 delivered.');
  assert.equal((await site.api(`/parked/${other}`)).history.length, 1);

  await page.getByRole('searchbox').fill('bad OTHER');
  await page.keyboard.press('Enter');
  await page.waitForURL('**/parked?text=bad+OTHER');
  await page.getByLabel(`Select message ${other}`).check();
  await press(page, 'Delete selected…');
  await confirm(page, 'Delete');
  await sees(page, 'No message matches');
});

test('the second message of a lane, retried while the first is on hold, waits', async () => {
  const [first, second] = [await park('lane', 'BAD first'), await park('lane', 'second of its lane', 'waiting')];
  await page.goto(`/parked/${second}`);
  for (const action of ['Hold', 'Retry']) {
    await press(page, `${action}…`);
    await confirm(page, action);
  }
  await sees(page, '1 waiting behind an earlier message');
  assert(!site.target.accepted.some(({ body }) => body.includes('second of')));
  await page.getByRole('link', { name: `message ${first}` }).click();
  await sees(page, '1 message must wait for this one.');
});

test('of two operators who edit at once, or delete during a retry, one wins and the other is told', async () => {
  const id = await park('race', 'BAD race');
  const rival = await signIn(await visitor('/'), 'night-shift');
  await sees(rival, 'Needs attention');
  for (const [editing, text] of [
    [page, 'mine'],
    [rival, 'theirs'],
  ]) {
    await beginEdit(editing, id);
    await correct(editing, 'BAD', text);
  }
  await press(rival, 'Save');
  await sees(rival, 'Saved revision 1');
  await press(page, 'Save and retry');
  await sees(page, 'night-shift saved revision 1 while you were editing');
  assert.equal(await editorOf(page).inputValue(), 'mine race');

  await press(rival, 'Delete…');
  let answer;
  site.target.delay = new Promise((resolve) => (answer = resolve));
  const sent = new Promise((resolve) => site.target.once('request', resolve));
  await press(page, 'Keep mine');
  await press(page, 'Save and retry');
  await sent;
  await confirm(rival, 'Delete');
  await sees(rival, 'is being sent right now');
  answer();
  await sees(page, 'Sent revision 2');
  assert.equal(String(site.target.accepted.at(-1).body), 'mine race');
  await rival.context().close();
});

test('HTML, a formula and terminal escapes stay text on every page and in the export', async () => {
  const text = '=1+1 BAD <img src=x alt=markup><b>bold</b> \x1b[2J';
  const id = await park(encodeURIComponent('<b>key</b>'), text);
  for (const path of ['/browse?queue=cqin&from=earliest', `/parked/${id}`, '/parked?text=markup']) {
    await page.goto(path);
    await sees(page, '<img src=x alt=markup><b>bold</b>');
    assert.equal(await page.locator('main img, main b').count(), 0);
  }
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('link', { name: 'Export CSV' }).click(),
  ]);
  const rows = (await readFile(await download.path(), 'utf8')).trim().split('\n');
  assert.equal(rows.length, 2);
  assert(rows[1].includes(`"'=1+1 BAD`), rows[1]);
});

test('a 5 MB payload is drawn only in part, and an edit deep within it changes nothing else', async () => {
  const line = Buffer.from('<ASSET><NAME>Caf\xe9 pump</NAME></ASSET>\r\n', 'latin1');
  const half = Buffer.alloc(line.length * 64_000, line);
  const payload = (site) =>
    Buffer.concat([
      Buffer.from('<?xml version="1.0" encoding="ISO-8859-1"?><A>'),
      half,
      Buffer.from(`<S>${site}</S>`),
      half,
      Buffer.from('</A>'),
    ]);
  await page.goto(`/parked/${await park('large', payload('BAD'))}`);
  await sees(page, 'only the start is shown');
  assert((await page.locator('main').textContent()).length < 200_000);
  await press(page, 'Edit');
  await page.getByLabel('Find in all parts').fill('BAD');
  await press(page, 'Find next');
  await page.keyboard.insertText('NASHUA');
  assert((await editorOf(page).inputValue()).length < 200_000);
  await press(page, 'Save and retry');
  await sees(page, '1 delivered');
  assert(site.target.accepted.at(-1).body.equals(payload('NASHUA')));
});

test('a queue is paused, written to, browsed, moved past that message and resumed', async () => {
  await page.goto('/queues/sqout');
  await press(page, 'Pause');
  await confirm(page, 'Pause');
  await sees(page, 'Paused by an operator');
  await page.getByRole('link', { name: 'Browse' }).last().click();
  await press(page, 'Send a message…');
  await page.getByLabel('Payload').fill('<never>sent</never>');
  await confirm(page, 'Send');
  await page.getByRole('link', { name: 'Show it' }).click();
  await page.getByText('<never>sent</never>').click();
  await sees(page, 'XML · UTF-8');
  await page.goto('/queues/sqout');
  await press(page, 'Seek…');
  await page.getByLabel('Move to').selectOption('latest');
  await confirm(page, 'Count the effect');
  await sees(page, '1 message would never be delivered');
  await confirm(page, 'Seek');
  await press(page, 'Resume');
  await sees(page, 'Resumed sqout');
  assert.equal((await site.api('/queues/sqout')).lag, 0);
  assert(!site.target.accepted.some(({ body }) => body.includes('never')));
});

test('a viewer is led back to the page they asked for, and has nothing to press on any; each fits a phone', async () => {
  const id = await park('viewed', 'BAD viewed');
  const viewer = await signIn(await visitor(`/parked/${id}`), 'helpdesk', 'not the password');
  await sees(viewer, 'The name or the password is wrong.');
  await isAccessible(viewer);
  await sees(await signIn(viewer, 'helpdesk'), 'BAD viewed');
  await viewer.setViewportSize({ width: 360, height: 700 });
  for (const path of [
    '/',
    '/parked',
    `/parked/${id}`,
    '/instances',
    '/queues/cqin',
    '/endpoints',
    '/browse',
    '/alerts',
    '/nodes',
    '/audit',
  ]) {
    await viewer.goto(path);
    await viewer.locator('td, .record, pre').first().waitFor();
    await isDrawn(viewer);
    assert.equal(
      await viewer.getByRole('button', { name: /Retry|Try|Hold|Delete|Edit|Pause|Seek|Send|Run|Reload/ }).count(),
      0,
      path,
    );
    assert.equal(await viewer.evaluate(() => document.documentElement.scrollWidth), 360, path);
    await isAccessible(viewer);
  }
  assert.equal(
    await viewer.evaluate(
      (id) => fetch(`/api/v1/parked/${id}/delete`, { method: 'POST' }).then(({ status }) => status),
      id,
    ),
    403,
  );
  await press(viewer, 'Sign out');
  await viewer.goto('/audit');
  await viewer.waitForURL('**/sign-in?next=%2Faudit');
  await viewer.context().close();
});

test('an alert leads to the messages that it is about', async () => {
  await park('alerted', 'BAD alerted');
  await page.goto('/alerts');
  await sees(page, /such as parked message/);
  assert.doesNotMatch(await page.locator('main').innerText(), /siding [a-z]|\dT\d\d:/);
  await page
    .getByRole('row', { name: /Messages held.*unknown site/ })
    .first()
    .getByRole('link', { name: 'Review these messages' })
    .click();
  await page.waitForURL(/\/parked\?queue=cqin&error_group=\w+$/);
  await sees(page, 'unknown site');
});

test('a reload is previewed and made from the nodes page, and a refused one is shown with its line', async () => {
  site.include('[queues.late]\ntopik = "late"');
  await page.goto('/nodes');
  await press(page, 'Reload…');
  await sees(page, /extra\.toml:2/);
  site.hangUp();
  await page.getByRole('link', { name: 'Overview' }).click();
  await sees(page, 'still runs its former configuration.');
  assert.doesNotMatch(await page.locator('main').innerText(), /siding reload/);
  await page.getByRole('link', { name: 'See the nodes' }).click();

  site.include('endpoints.spare = { type = "http", url = "http://127.0.0.1:1" }');
  await press(page, 'Reload…');
  await sees(page.getByRole('dialog'), 'endpoints.spare');
  await isAccessible(page);
  await confirm(page, 'Reload');
  await sees(page, '1 added, 0 changed, 0 removed');
  await page.getByText('has refused').waitFor({ state: 'detached' });
});

test('nodes whose configurations differ are named', async () => {
  // SQLite serves one node, so the second is added to the real answer.
  await page.route('**/api/v1/nodes', async (route) => {
    const [own] = (await site.api('/nodes')).items;
    await route.fulfill({ json: { items: [own, { ...own, name: 'second', digest: '0123456789ab' }] } });
  });
  await page.goto('/');
  await sees(page, 'do not all run the same configuration');
  await page.goto('/nodes');
  await sees(page, /The configurations differ: \w{12} on .*; 0123456789ab on second/);
  await page.unrouteAll({ behavior: 'wait' });
});

test('with 300 queues the overview is short, has the trouble first, and finds one by its name', async () => {
  const queue = (name, keys) =>
    `queues.${name} = { topic = "${site.name}.cqin", mode = "continuous", endpoint = "erp", ${keys} }`;
  const many = Array.from({ length: 297 }, (_, number) => queue(`plant-${number}`, 'active = false'));
  site.include(
    [...many, `queues.last = { topic = "${site.name}.none", mode = "continuous", endpoint = "erp" }`].join('\n'),
  );
  await site.api('/reload', '{}');
  await page.goto('/');
  await sees(page, `${site.name}.none does not exist`);
  await sees(page, '25 of 300 queues');
  const listed = () => page.locator('[data-key=Queues] td.first strong').allInnerTexts();
  assert.deepEqual((await listed()).slice(0, 2), ['last', 'cqin']);
  await isAccessible(page);
  await page.getByLabel('Find a queue').fill('PLANT 296');
  await until('the search', async () => (await listed()).join() === 'plant-296');
  await page.reload();
  await until('the search from the address', async () => (await listed()).join() === 'plant-296');
  await page.getByLabel('Find a queue').fill('');
  await press(page, 'Show all');
  await until('all of them', async () => (await listed()).length === 300);
  site.include('');
  await site.api('/reload', '{}');
});

test('a record is found by its key, with what happened to it', async () => {
  const id = await park('WO-1003', 'BAD tracked');
  await page.goto('/tracking');
  await page.getByLabel('Value or message id').fill('wo-1003');
  await press(page, 'Search');
  await sees(page, 'Received');
  assert.deepEqual(await page.locator('.timeline .badge').allTextContents(), ['Error', 'Received']);
  await isAccessible(page);
  await page.getByRole('link', { name: `Message ${id}` }).click();
  await sees(page, 'BAD tracked');
});

test('single sign-on gives the role that the claim names, and no entry without one', async () => {
  for (const [account, outcome] of [
    ['admin', 'oidc:admin operator'],
    ['auditor', 'oidc:auditor viewer'],
    ['guest', 'guest has no role here'],
  ]) {
    site.provider.account = account;
    const newcomer = await visitor('/endpoints');
    await newcomer.getByRole('link', { name: 'Use single sign-on' }).click();
    await sees(newcomer, outcome);
    assert.equal(new URL(newcomer.url()).pathname, account === 'guest' ? '/sign-in/callback' : '/endpoints');
    await newcomer.goto('/sign-in/callback?code=any&state=any');
    await sees(newcomer, 'began in another browser');
    await newcomer.context().close();
  }
});

test('when the service does not answer, a page says so, keeps what it showed and recovers', async () => {
  await page.goto('/endpoints');
  await sees(page, 'No outage is known.');
  await page.context().setOffline(true);
  await sees(page, 'Siding did not answer.');
  await sees(page, 'No outage is known.');
  await page.context().setOffline(false);
  await page.getByText('Siding did not answer.').waitFor({ state: 'detached' });
});
