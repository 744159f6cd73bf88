import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { CONSUMER_VARIABLE, QUEUE_DEFAULTS } from '../../src/core/queue-spec.ts';
import { BIN, ROOT } from '../support/project.ts';
import { startRedis } from '../support/redis.ts';
import { startRelay } from '../support/relay.ts';
import { until } from '../support/until.ts';

/** As built: its thread needs the bundles. */
export const library = createRequire(import.meta.url)(join(ROOT, 'dist/index.cjs'));

export const DELAYED = '{redis-queue}-delayed';
export const FAILED = '{redis-queue}-failed';
export const waitingKey = (queue) => `{redis-queue}-waiting${queue}`;

export function envelope(queue, data, more = {}) {
  return JSON.stringify({ id: 1, time: 1, delay: 0, attempts: 0, queue, data, ...more });
}

export function redisClient(t, server, options = {}) {
  const client = new Redis({ host: '127.0.0.1', port: server.port, lazyConnect: true, ...options });
  client.on('error', () => {});
  t.after(() => client.disconnect());
  return client;
}

/** All but a sender's receipt and a queue's totals, which expire by themselves. */
export const lastingKeys = async (redis) =>
  (await redis.keys('*')).filter((key) => !/-(sent|history):/.test(key)).sort();

export const range = (count) => Array.from({ length: count }, (_, index) => index);

export function queueSpec(more) {
  return { ...QUEUE_DEFAULTS, names: more.list ? [] : ['q'], list: null, handler: 'module', ...more };
}

/** A folder in which the package is installed, and programs that end with the test. */
export function sandbox(t) {
  const dir = mkdtempSync(join(tmpdir(), 'queue-'));
  mkdirSync(join(dir, 'node_modules'));
  symlinkSync(ROOT, join(dir, 'node_modules/tsup-ervisor'));
  const options = (env) => ({ cwd: dir, env: { ...process.env, HOME: dir, ...env } });
  const started = [];
  t.after(async () => {
    await Promise.all(started.map((program) => program.kill('SIGKILL')));
    rmSync(dir, { recursive: true, force: true });
  });
  return {
    dir,
    write(name, text = '') {
      writeFileSync(join(dir, name), text);
      return join(dir, name);
    },
    lines: (name) =>
      existsSync(join(dir, name)) ? readFileSync(join(dir, name), 'utf8').split('\n').slice(0, -1) : [],
    run: ([file, ...args], env = {}) =>
      new Promise((done) => {
        execFile(file, args, options(env), (error, stdout, stderr) => done({ code: error?.code ?? 0, stdout, stderr }));
      }),
    start([file, ...args], env = {}) {
      const child = spawn(file, args, { ...options(env), stdio: ['ignore', 'pipe', 'pipe'] });
      const program = {
        pid: child.pid,
        output: '',
        running: true,
        exited: once(child, 'exit').then(([code, signal]) => {
          program.running = false;
          return code ?? signal;
        }),
        signal: (name) => child.kill(name),
        kill: (name) => {
          child.kill(name);
          return program.exited;
        },
      };
      for (const stream of [child.stdout, child.stderr]) {
        stream.on('data', (chunk) => {
          program.output += chunk;
        });
      }
      started.push(program);
      return program;
    },
  };
}

const MODULE_HEAD = `
import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Discard, NotYet } from '${join(ROOT, 'dist/index.cjs')}';
const note = (text) => appendFileSync('notes', text + '\\n');
const gate = async (name = 'gate') => { while (!existsSync(name)) await sleep(10); };
`;

/** The text of a handler module, whose body may use `note`, `gate` and `sleep`. */
export const handlerModule = (body) => `${MODULE_HEAD}export default async (data, message) => { ${body} };`;

/** A Redis, a client, a `Queue` and a sandbox, with shorthands for the queue `q`. */
export async function setUp(t, serverArgs = []) {
  const box = sandbox(t);
  const log = [];
  const queues = [];
  // Before the server's own hook, so that they close while it is still there.
  t.after(() => Promise.all(queues.map((queue) => queue.close())));
  const server = await startRedis(t, serverArgs);
  const redis = redisClient(t, server);
  const newQueue = (options = {}, url = server.url) => {
    queues.push(new library.Queue(url, { log: (line) => log.push(line), ...options }));
    return queues.at(-1);
  };
  const queue = newQueue();
  return {
    ...box,
    server,
    redis,
    log,
    queue,
    newQueue,
    /** Runs `tsup-ervisor queue …` on this Redis. */
    cli: (...args) => box.run([process.execPath, BIN, 'queue', ...args, '--redis', server.url]),
    /** The URL of this Redis from far away. */
    async distantUrl(roundTripMs) {
      const relay = await startRelay(server.port, roundTripMs);
      t.after(relay.close);
      return `redis://127.0.0.1:${relay.port}`;
    },
    notes: () => box.lines('notes'),
    push: (values) => redis.lpush(waitingKey('q'), ...values.map((data, id) => envelope('q', data, { id }))),
    waiting: async () => (await redis.lrange(waitingKey('q'), 0, -1)).reverse().map((raw) => JSON.parse(raw).data),
    failed: async () => (await redis.lrange(FAILED, 0, -1)).reverse().map((raw) => JSON.parse(raw)),
    finished: (id) =>
      until(async () => {
        const state = await queue.result(id);
        return ['done', 'failed'].includes(state.state) && state;
      }),
    handler: (body) => box.write('handler.mjs', handlerModule(body)),
    /** A consumer, as the supervisor starts one. */
    consumer(argv, spec = {}, redisUrl = server.url) {
      const settings = JSON.stringify({ redisUrl, queue: queueSpec(spec), stopSignal: 'SIGTERM' });
      return box.start([process.execPath, join(ROOT, 'dist/consumer.cjs'), ...[argv].flat()], {
        [CONSUMER_VARIABLE]: settings,
      });
    },
    consumersJoined: (count) => until(async () => (await redis.zcard('{redis-queue}-leases')) === count),
  };
}

export function gate() {
  const gate = {};
  gate.opened = new Promise((open) => {
    gate.open = open;
  });
  return gate;
}

/** A way to Redis. `drop` silences its open connections, as a NAT does that has forgotten them; `cut` new ones too. */
export async function startProxy(t, port) {
  const links = [];
  const proxy = {
    url: '',
    isCut: false,
    /** With `replies`, requests still arrive. */
    drop(only = 'all') {
      for (const { client, upstream } of links) {
        upstream.unpipe(client);
        if (only !== 'replies') client.unpipe(upstream);
      }
    },
    cut() {
      proxy.isCut = true;
      proxy.drop();
    },
  };
  const server = createServer((client) => {
    const upstream = connect(port, '127.0.0.1');
    links.push({ client: client.on('error', String), upstream: upstream.on('error', String) });
    if (!proxy.isCut) client.pipe(upstream).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => {
    server.close();
    for (const link of links) for (const socket of Object.values(link)) socket.destroy();
  });
  proxy.url = `redis://127.0.0.1:${server.address().port}`;
  return proxy;
}
