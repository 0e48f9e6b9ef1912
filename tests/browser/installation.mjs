// What the browser tests run against: a real `siding serve`, a target, an OpenID provider and Chromium.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { connect, createServer as createTcpServer } from 'node:net';
import { tmpdir } from 'node:os';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const { CHROMIUM, SIDING_BINARY, SIDING_TEST_KAFKA, SIDING_TEST_PACKAGES, SIDING_TEST_POSTGRES } = process.env;
assert(SIDING_TEST_PACKAGES, 'run scripts/test-console');
const installed = createRequire(`${SIDING_TEST_PACKAGES}/`);

export const PASSWORD = 'correct horse battery';
export const PATIENCE = 60_000;
export const axeSource = installed('axe-core').source;
const TOKEN = randomBytes(16).toString('hex');

export async function until(what, test) {
  for (const deadline = Date.now() + PATIENCE; Date.now() < deadline; await sleep(100)) {
    const result = await test();
    if (result) return result;
  }
  assert.fail(`gave up waiting for ${what}`);
}

async function listen(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return Object.assign(server, { port: server.address().port });
}

/** Rejects a body with BAD in it, and one with EARLY in it until `isReady`. It echoes the start of what it rejects. */
async function startTarget() {
  const target = await listen(async (request, response) => {
    const body = await buffer(request);
    await target.delay;
    const objection = body.includes('BAD')
      ? 'unknown site'
      : body.includes('EARLY') && !target.isReady && 'the asset is missing';
    if (!objection) target.accepted.push({ queue: request.headers['siding-queue'], body });
    response
      .writeHead(objection ? 422 : 200)
      .end(objection ? `${objection}${body.includes('<img') ? `: ${body}` : ''}` : '');
  });
  return Object.assign(target, { accepted: [], isReady: false });
}

/** A new PostgreSQL database behind a proxy, which `cut` closes and `mend` opens again. */
async function startDatabase(name) {
  const psql = (statement) => execFileSync('psql', ['-q', `${SIDING_TEST_POSTGRES}/postgres`, '-c', statement]);
  psql(`CREATE DATABASE ${name}`);
  const [url, sockets] = [new URL(`${SIDING_TEST_POSTGRES}/${name}`), new Set()];
  const upstream = { host: url.hostname, port: url.port, noDelay: true };
  let isCut = false;
  const proxy = createTcpServer({ noDelay: true }, (near) => {
    if (isCut) return near.destroy();
    const far = connect(upstream);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on('error', () => {}).on('close', () => to.destroy());
      from.pipe(to);
    }
  }).listen(0, '127.0.0.1');
  await once(proxy, 'listening');
  url.port = proxy.address().port;
  function cut() {
    isCut = true;
    for (const socket of sockets) socket.destroy();
  }
  function drop() {
    cut();
    proxy.close();
    psql(`DROP DATABASE ${name} WITH (FORCE)`);
  }
  return { url, cut, mend: () => (isCut = false), drop };
}

/**
 * Whoever `provider.account` names is signed in without a question. An account is in the group of its own name, and is
 * called by it unless `provider.username` is set. Only UserInfo has that name. `provider.delay` may hold a request.
 */
async function startProvider(callback, groupsInToken) {
  const { default: Provider } = await import(installed.resolve('oidc-provider'));
  const server = await listen();
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
  const provider = new Provider(`http://localhost:${server.port}`, {
    clients: [{ client_id: 'siding', client_secret: 'a secret+with:signs', redirect_uris: [callback] }],
    jwks: { keys: [key] },
    pkce: { required: () => true },
    claims: { openid: groupsInToken ? ['sub', 'groups'] : ['sub'], profile: ['preferred_username', 'groups'] },
    // Each interaction below makes a new grant, which would void the code of another tab that shares the session.
    expiresWithSession: () => false,
    features: { devInteractions: { enabled: false } },
    ttl: { AccessToken: 60, Grant: 60, IdToken: 60, Interaction: 60, Session: 60 },
    findAccount: (_, id) => ({
      accountId: id,
      claims: () => ({ sub: id, preferred_username: server.username ?? id, groups: ['staff', id] }),
    }),
  });
  const serve = provider.callback();
  return server.on('request', async (request, response) => {
    if (request.url === '/me' && server.lacksUserInfo) return response.writeHead(500).end();
    await server.delay?.(request.url);
    if (!request.url.startsWith('/interaction/')) return serve(request, response);
    const grant = new provider.Grant({ accountId: server.account, clientId: 'siding' });
    grant.addOIDCScope('openid profile');
    await provider.interactionFinished(request, response, {
      login: { accountId: server.account },
      consent: { grantId: await grant.save() },
    });
  });
}

async function sparePort() {
  const spare = await listen();
  await once(spare.close(), 'close');
  return spare.port;
}

/** Serves Siding under /siding/, and nothing else. With a `/` as `ending`, it takes that path off. */
async function startNginx(folder, upstream, ending) {
  const program = execFileSync('scripts/services', ['program', 'nginx'], { encoding: 'utf8' }).trim();
  const [port, kinds] = [await sparePort(), ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi']];
  writeFileSync(
    `${folder}/nginx.conf`,
    `daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off; ${kinds.map((kind) => `${kind}_temp_path ${kind};`).join(' ')}
      server {
        listen 127.0.0.1:${port};
        location / { return 404; }
        location /siding/ { proxy_pass http://127.0.0.1:${upstream}${ending}; proxy_buffering off; client_max_body_size 0; }
      }
    }`,
  );
  const nginx = spawn(program, ['-p', folder, '-c', 'nginx.conf', '-e', 'nginx.log'], { stdio: 'inherit' });
  process.on('exit', () => nginx.kill('SIGKILL'));
  return Object.assign(nginx, { url: `http://127.0.0.1:${port}/siding` });
}

/** `nginx` is the end of its `proxy_pass`, if there is to be one in front. */
export async function startInstallation({ postgres = false, groupsInToken = false, nginx = null } = {}) {
  const [folder, name] = [mkdtempSync(`${tmpdir()}/siding-browser-`), `browser${randomBytes(6).toString('hex')}`];
  const port = await sparePort();
  const proxy = nginx === null ? null : await startNginx(folder, port, nginx);
  const url = proxy?.url ?? `http://127.0.0.1:${port}`;
  const [target, provider] = [await startTarget(), await startProvider(`${url}/sign-in/callback`, groupsInToken)];
  const database = postgres ? await startDatabase(name) : null;
  const run = (command, input) => execFileSync(SIDING_BINARY, command, { cwd: folder, input, encoding: 'utf8' }).trim();
  const hash = run(['hash-password'], `${PASSWORD}\n`);
  const queue = (queue, mode) =>
    `queues.${queue} = { topic = "${name}.${queue}", mode = "${mode}", endpoint = "erp", max_try_count = 1, tracking = {} }`;
  writeFileSync(
    `${folder}/queues.toml`,
    `
    include = ["extra.toml"]
    service = { name = "${name}", listen = "127.0.0.1:${port}", public_url = "${url}", database = "${database?.url ?? 'sqlite://siding.db'}" }
    providers.kafka.bootstrap_servers = "${SIDING_TEST_KAFKA}"
    endpoints.erp = { type = "http", url = "http://127.0.0.1:${target.port}" }
    ${queue('sqout', 'sequential')}
    ${queue('cqin', 'continuous')}
    [auth]
    tokens.test = { token = "${TOKEN}", role = "operator" }
    users.day-shift = { password_hash = "${hash}", role = "operator" }
    users.night-shift = { password_hash = "${hash}", role = "operator" }
    users.helpdesk = { password_hash = "${hash}", role = "viewer" }
    users.watcher = { password_hash = "${hash}", role = "monitor" }
    [auth.oidc]
    issuer = "http://localhost:${provider.port}"
    client_id = "siding"
    client_secret = "a secret+with:signs"
    roles = { admin = "operator", auditor = "viewer" }
  `,
  );
  const include = (text) => writeFileSync(`${folder}/extra.toml`, text);
  include('');
  run(['topics', 'create']);
  const siding = spawn(SIDING_BINARY, ['serve'], {
    cwd: folder,
    env: { ...process.env, RUST_LOG: 'error' },
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  process.on('exit', () => siding.kill('SIGKILL'));
  const flags = ['--disable-gpu', '--disable-background-networking', '--disable-component-update'];
  const browser = await installed('playwright-core').chromium.launch({ executablePath: CHROMIUM, args: flags });
  await until('siding to listen', () =>
    fetch(`${url}/readyz`).then(
      (response) => response.ok,
      () => false,
    ),
  );

  async function api(path, body) {
    const response = await fetch(`${url}/api/v1${path}`, {
      method: body ? 'POST' : 'GET',
      body,
      headers: { authorization: `Bearer ${TOKEN}` },
    });
    assert(response.ok, `${path}: ${response.status}`);
    return response.json();
  }

  async function stop() {
    await browser.close();
    siding.kill('SIGKILL');
    proxy?.kill('SIGKILL');
    for (const server of [target, provider]) server.close().closeAllConnections();
    database?.drop();
    rmSync(folder, { recursive: true, force: true });
  }
  return {
    name,
    url,
    target,
    provider,
    database,
    hash,
    run,
    browser,
    api,
    include,
    hangUp: () => siding.kill('SIGHUP'),
    stop,
  };
}
