import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertNamed, imported, ROOT } from './support.ts';

const script = (t, keys, env, { before = '', files = {} } = {}) => {
  const text = `${before}\nmodule.exports = { apps: [{ name: 'a', script: 'a.js', ${keys} }] };`;
  const result = imported(t, { 'ecosystem.config.js': text, ...files }, { env });
  assert.doesNotMatch(result.yaml + result.notes, /s3cr|zqvar/i);
  return result;
};

test('values from the environment stay references, with their defaults', (t) => {
  const { load } = script(
    t,
    'args: `--key ${KEY}`, env: { KEY, URL: `db://${process.env.NAME || "me"}:${KEY}@h`, PORT: process.env.PORT ?? 3000, GONE: process.env.GONE }',
    { KEY: 's3cr', PORT: '1' },
    { before: 'const { KEY } = process.env;' },
  );
  const { argv, env } = load({ KEY: 'new' }).a;
  assert.deepEqual([argv.slice(1), env.KEY, env.URL, env.PORT], [['--key', 'new'], 'new', 'db://me:new@h', '3000']);
  assert.equal('GONE' in env, false);
  assert.equal(load({ KEY: 'new', NAME: 'you' }).a.env.URL, 'db://you:new@h');
});

test('a script is found from a folder that is a variable', (t) => {
  const { load } = script(t, "cwd: process.env.DIR, script: '../w.js'", { DIR: '/old/api' });
  assert.equal(load({ DIR: '/new/api' }).a.argv[0], '/new/w.js');
});

test('a required variable does not cost the others their defaults', (t) => {
  const before = 'if (!process.env.KEY) throw new Error("no key");';
  const { load } = script(
    t,
    'env: { K: process.env.KEY, P: process.env.PORT || 80 }',
    { KEY: 's3cr', PORT: '1' },
    { before },
  );
  const { K, P } = load({ KEY: 'new' }).a.env;
  assert.deepEqual([K, P], ['new', '80']);
});

test('a default that is another variable is not written out', (t) => {
  for (const env of [{ B: 's3cr' }, { A: 's3cr1', B: 's3cr' }]) {
    const { load } = script(t, 'env: { K: process.env.A || `db://${process.env.B}@h` }', env);
    assert.equal(load().a.env.K, env.A ?? 'db://s3cr@h');
  }
});

test('a variable that decides something is fixed and named, and the others stay references', (t) => {
  const result = script(
    t,
    "exec_mode: 'fork', instances: Number(process.env.N), env: { LEVEL: process.env.MODE === 'live' ? 'warn' : 'debug', K: process.env.KEY }",
    { MODE: 'live', N: '3', KEY: 's3cr' },
  );
  const { instances, env } = result.load({ KEY: 'new' }).a;
  assert.deepEqual([instances, env.LEVEL, env.K], [3, 'warn', 'new']);
  assertNamed(result, 'MODE', 'N,');
});

test('a secret that the file checks or encodes is not written out', (t) => {
  const checked = script(
    t,
    'args: ["--token=" + process.env.KEY]',
    { KEY: 'sk_s3cr3t99' },
    {
      before: 'if (!process.env.KEY.startsWith("sk_")) throw new Error("bad key");',
    },
  );
  assert.equal(checked.load({ KEY: 'new' }).a.argv.at(-1), '--token=new');

  const encoded = script(t, 'env: { URL: `db://${process.env.NAME}:${encodeURIComponent(process.env.KEY)}@h` }', {
    NAME: 'me',
    KEY: 's3cr@t',
  });
  assertNamed(encoded, 'URL');
  assert.throws(() => encoded.load(), /URL is not set/);
});

test('spreading process.env writes none of it', (t) => {
  const { load } = script(t, 'env: { ...process.env, OWN: 1 }', { KEY: 's3cr', EMPTY: '', 'odd.name': 's3cr' });
  assert.deepEqual(Object.keys(load({}).a.env), ['OWN', 'NODE_APP_INSTANCE']);
});

for (const keys of ['env: { KEY: process.env.KEY }', 'env: parsed', 'env: { ...process.env }']) {
  test(`what dotenv loads becomes env_file, with ${keys}`, (t) => {
    const before = `const { parsed } = require(${JSON.stringify(join(ROOT, 'node_modules/dotenv'))}).config();`;
    const { env } = script(t, keys, {}, { before, files: { '.env': 'KEY=s3cr\nOTHER=s3cr2' } }).load().a;
    assert.deepEqual([env.KEY, env.OTHER], ['s3cr', 's3cr2']);
  });
}

test('running the file again with made-up values leaves nothing on the disk', (t) => {
  const before = 'require("fs").mkdirSync(process.env.LOGS || "logs", { recursive: true });';
  const { folder } = script(t, '', {}, { before });
  assert.deepEqual(readdirSync(folder).sort(), ['ecosystem.config.js', 'logs']);
});

test('an ES module that imports env from node:process is followed too', (t) => {
  const text = "import { env } from 'node:process'; export default { name: 'a', script: 'a.js', env: { K: env.KEY } };";
  assert.equal(imported(t, { 'a.mjs': text }, { env: { KEY: 'old' } }).load({ KEY: 'new' }).a.env.K, 'new');
});
