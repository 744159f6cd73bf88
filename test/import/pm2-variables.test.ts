import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertNamed, imported, ROOT } from './support.ts';

const script = (t, keys, env, { before = '', files = {} } = {}) => {
  const text = `${before}\nmodule.exports = { apps: [{ name: 'a', script: 'a.js', ${keys} }] };`;
  const result = imported(t, { 'ecosystem.config.js': text, ...files }, { env });
  assert.doesNotMatch(result.yaml + result.notes, /s3cr/i);
  return result;
};

test('exact values of variables become references, and one that is not set is named', (t) => {
  const result = script(
    t,
    'args: `--key ${KEY}`, env: { KEY, URL: `db://me:${KEY}@h`, PORT: process.env.PORT ?? 3000, P: process.env.PORT, GONE: process.env.GONE }',
    { KEY: 's3cr', PORT: '81' },
    { before: 'const { KEY } = process.env;' },
  );
  const { argv, env } = result.load({ KEY: 'new', PORT: '82' }).a;
  assert.deepEqual(
    [argv.slice(1), env.KEY, env.URL, env.PORT, env.P],
    [['--key', 'new'], 'new', 'db://me:new@h', '82', '82'],
  );
  assert.equal('GONE' in env, false);
  assertNamed(result, 'GONE: not set here');
});

test('what is typed in the file stays, even if a variable has that value', (t) => {
  const result = script(t, "env: { ...process.env, NODE_ENV: 'production' }, cwd: __dirname", {
    NODE_ENV: 'production',
  });
  assert.equal(result.load({ NODE_ENV: 'test' }).a.env.NODE_ENV, 'production');
});

test('a script is found from a folder that is a variable', (t) => {
  const { load } = script(t, "cwd: process.env.DIR, script: '../w.js'", { DIR: '/old/api' });
  assert.equal(load({ DIR: '/new/api' }).a.argv[0], '/new/w.js');
});

test('a variable that decides something is fixed and named, and the others stay references', (t) => {
  const result = script(
    t,
    "exec_mode: 'fork', instances: Number(process.env.N), env: { LEVEL: process.env.MODE === 'live' ? 'warn' : 'debug', K: process.env.KEY }",
    { MODE: 'live', N: '3', KEY: 's3cr' },
  );
  const { instances, env } = result.load({ KEY: 'new' }).a;
  assert.deepEqual([instances, env.LEVEL, env.K], [3, 'warn', 'new']);
  assertNamed(result, 'N, MODE');
});

test('a secret that the file checks is not written out', (t) => {
  const checked = script(
    t,
    'args: ["--token=" + process.env.KEY]',
    { KEY: 'sk_s3cr3t99' },
    {
      before: 'if (!process.env.KEY.startsWith("sk_")) throw new Error("bad key");',
    },
  );
  assert.equal(checked.load({ KEY: 'new' }).a.argv.at(-1), '--token=new');
});

test('a value that the file computes, or a secret typed in it, is named', (t) => {
  const result = script(t, 'env: { BASIC: btoa(process.env.KEY), API_TOKEN: "typed", MODE: "plain" }', {
    KEY: 's3cr@t',
  });
  assertNamed(result, 'a.env.BASIC: may hold a secret', 'env.API_TOKEN: may hold a secret');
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

test('the file is run once', (t) => {
  const before = 'require("fs").appendFileSync("runs", process.env.KEY ?? "");';
  const { folder } = script(t, 'instances: Number(process.env.N || 1)', { KEY: 's3cr' }, { before });
  assert.equal(readFileSync(join(folder, 'runs'), 'utf8'), 's3cr');
});

test('an ES module that imports env from node:process is followed too', (t) => {
  const text = "import { env } from 'node:process'; export default { name: 'a', script: 'a.js', env: { K: env.KEY } };";
  assert.equal(imported(t, { 'a.mjs': text }, { env: { KEY: 'old' } }).load({ KEY: 'new' }).a.env.K, 'new');
});

const STAGES = {
  '.env.production': 'KEY=s3cr-live\nMODE=on\nLIVE=s3cr-only',
  '.env.staging': 'KEY=s3cr-test\nMODE=on',
};
const READ = `const dotenv = require(${JSON.stringify(join(ROOT, 'node_modules/dotenv'))});
const read = (stage) => dotenv.parse(require('fs').readFileSync('.env.' + stage));`;
const [TEST, LIVE, NONE] = [
  ['s3cr-test', undefined],
  ['s3cr-live', 's3cr-only'],
  [undefined, undefined],
];

for (const [before, apps, envName, expected] of [
  ['', ["env: read('staging')", "env: read('production')", ''], undefined, [TEST, LIVE, NONE]],
  ['', ["env: read('staging'), env_production: read('production')"], undefined, [TEST]],
  ['', ["env: read('staging'), env_production: read('production')"], 'production', [LIVE]],
  ["read('production');", [''], undefined, [NONE]],
  [
    "read('production'); dotenv.config({ path: '.env.staging' });",
    ['', "env: read('production')"],
    undefined,
    [TEST, LIVE],
  ],
  ["dotenv.config({ path: ['.env.staging', '.env.production'] });", [''], undefined, [['s3cr-test', 's3cr-only']]],
])
  test(`an env file goes only to the apps that had it: ${before} ${apps.join(' | ')} ${envName ?? ''}`, (t) => {
    const list = apps.map((keys, index) => `{ name: 'a${index}', script: 'a.js', ${keys} }`);
    const text = `${READ}${before}\nmodule.exports = { apps: [${list}] };`;
    const { yaml, load } = imported(t, { 'ecosystem.config.js': text, ...STAGES }, { envName });
    assert.doesNotMatch(yaml, /s3cr|may hold/);
    assert.deepEqual(
      Object.values(load()).map(({ env }) => [env.KEY, env.LIVE]),
      expected,
    );
  });

test('a secret from an env file that an app has only in part is refused', (t) => {
  const text = `${READ}\nmodule.exports = { name: 'a', script: 'a.js', env: { KEY: read('staging').KEY } };`;
  assert.throws(
    () => imported(t, { 'ecosystem.config.js': text, ...STAGES }),
    /^(?!.*s3cr).*the secret KEY of .*staging/,
  );
});
