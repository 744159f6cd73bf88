import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createProject } from '../support/project.ts';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index)).join('');
const WORKER = 'workers:\n  a:\n    command: sleep 1\n';
const workers = (count, keys = '') => `workers:\n${times(count, (n) => `  w${n}: {command: sleep 1${keys}}\n`)}`;
const variables = (count, indent) => times(count, (n) => (indent ? `${indent}V${n}: x\n` : `V${n}=x\n`));
const bomb = (first, next) => `x-0: &a0 ${first}\n${times(30, (n) => `x-${n + 1}: &a${n + 1} ${next(`*a${n}`)}\n`)}`;
const WITH_ENV_FILE = `${WORKER}    env_file: .env\n`;
const VALUES = /over the limit of 1,000,000 values/;
const BYTES = /over the limit of 50 MB/;
const DEPTH = /over the limit of 50 levels/;
const PROCESSES = /over the limit of 10000/;
const MORE = /there may be more/;

const CONFIGS = {
  'aliases to empty lists': [bomb('[]', (a) => `[${times(10, () => `${a},`)}]`) + WORKER, VALUES],
  'merges of merges': [bomb('{}', (a) => `{<<: [${a}, ${a}]}`) + WORKER, VALUES],
  'aliases to a long text': [`x-a: &a ${'x'.repeat(5e5)}\nx-b: [${'*a,'.repeat(1000)}]\n${WORKER}`, BYTES],
  'aliases that nest': [`x-0: &a0 []\n${times(9000, (n) => `x-${n + 1}: &a${n + 1} [*a${n}]\n`)}`, DEPTH],
  'open brackets': ['['.repeat(200_000), DEPTH],
  'nested lists': ['- '.repeat(200_000), DEPTH],
  'closing brackets': [']'.repeat(1e6), /:1: /],
  'stray commas': [`[${','.repeat(200_000)}]`, /:1: /],
  'a megabyte of tiny values': [`x-a: [${'a,'.repeat(5e5)}]`, /500,000 YAML tokens/],
  'one dependency many times': [
    `${workers(9000)}  a: {command: x, depends_on: [${'w0,'.repeat(5e4)}${times(9000, (n) => `w${n},`)}a]}`,
    /cycle/,
  ],
  'a bad schedule and zone in defaults': [
    `defaults: {schedule: 0 0 30 2 *, timezone: No/where}\n${workers(10_000).replace('workers', 'jobs')}`,
    /no such date/,
  ],
  'one key many times': ['a: 1\n'.repeat(30_000), MORE],
  'unknown keys': [WORKER + variables(30_000, '    '), MORE],
  'unknown users': [`workers:\n${times(5000, (n) => `  w${n}: {command: x, user: u-${n}}\n`)}`, MORE],
  'variables in defaults times workers': [`defaults:\n  env:\n${variables(5000, '    ')}${workers(5000)}`, VALUES],
  'aliased variables times workers': [`x-a: &a\n${variables(5000, '  ')}${workers(5000, ', env: *a')}`, VALUES],
  'an env file times workers': [workers(5000, ', env_file: .env'), VALUES, variables(5000)],
  'dependencies times workers': [
    `defaults:\n  depends_on: [${times(5000, (n) => `w${n},`)}]\n${workers(5000)}`,
    VALUES,
  ],
  'one env file many times': [`${WORKER}    env_file: [${'.env,'.repeat(30_000)}]`, /limit of 20/, 'A=1'],
  'variables that double': [WITH_ENV_FILE, /1 MB/, `V0=x\n${times(60, (n) => `V${n + 1}=\${V${n}}\${V${n}}\n`)}`],
  'grown variables times workers': [
    workers(5000, ', env_file: .env'),
    BYTES,
    `A=${'x'.repeat(999)}\nB=${'${A}'.repeat(999)}`,
  ],
  'a long variable used often': [`${WITH_ENV_FILE}    cwd: ${'${A}'.repeat(9000)}`, BYTES, `A=${'x'.repeat(1e5)}`],
  'references that are never closed': [
    `${WITH_ENV_FILE}    cwd: ${'${A:-'.repeat(2e5)}`,
    /write a variable as/,
    `A=${'${A:-'.repeat(2e5)}`,
  ],
  'an env file of stray lines': [WITH_ENV_FILE, MORE, 'a\n'.repeat(5e5)],
  'an env file of spaces': [
    WITH_ENV_FILE,
    /expected NAME/,
    `A=a${' '.repeat(3e5)}b\nB=${' '.repeat(3e5)}\nC${' '.repeat(3e5)}c`,
  ],
};

const programs = (count, keys) => times(count, (n) => `[program:p${n}]\ncommand=x\n${keys(n)}\n`);
const IMPORTS = {
  'a.json': ['['.repeat(200_000) + ']'.repeat(200_000), DEPTH],
  'a.yml': [bomb('[]', (a) => `[${a}, ${a}]`), VALUES],
  'counters.json': [
    JSON.stringify(Array(500).fill({ script: 'a.py', instances: 9999, increment_var: 'N' })),
    PROCESSES,
  ],
  'variables.cron': [variables(5000) + '* * * * * x\n'.repeat(5000), VALUES],
  'alternating.cron': [times(9000, (n) => `V${n}=x\n* * * * * x\n`), VALUES],
  'lines.cron': ['* * * * * flock -n /l x\n'.repeat(40_000), PROCESSES],
  Procfile: [times(40_000, (n) => `p${n}: x\n`), PROCESSES],
  'defaults.conf': [`[DEFAULT]\n${variables(5000)}${programs(5000, () => '')}`, VALUES],
  'variables.conf': [
    `[supervisord]\nenvironment=${times(5000, (n) => `V${n}=x,`)}\n${programs(5000, () => '')}`,
    VALUES,
  ],
  'numprocs.conf': [programs(500, () => 'numprocs=9999\ndirectory=/%(process_num)d'), PROCESSES],
};

/** Under a cap on memory. Time is counted as CPU, which a busy machine stretches least; the aim is under 1 s. */
async function refusalOf(project, args, options) {
  const wrap = ['bash', '-c', 'TIMEFORMAT="cpu %U"; time timeout 20 "$@"', '-'];
  const env = { NODE_OPTIONS: '--max-old-space-size=256 --v8-pool-size=1' };
  const { stderr } = await project.expect(2, args, { wrap, env, ...options });
  const seconds = Number(/cpu (\S+)\n$/.exec(stderr)[1]);
  assert.ok(seconds < 3, `${seconds} s`);
  return stderr;
}

describe('limits', () => {
  for (const [name, [yaml, expected, envFile = '']] of Object.entries(CONFIGS)) {
    test(`check refuses ${name} at once`, async (t) =>
      assert.match(await refusalOf(createProject(t, yaml, { '.env': envFile }), ['check']), expected));
  }

  for (const [file, [text, expected]] of Object.entries(IMPORTS)) {
    test(`import refuses ${file} at once`, async (t) =>
      assert.match(await refusalOf(createProject(t, null, { [file]: text }), ['import', file]), expected));
  }

  test('import stops reading an endless pipe', async (t) =>
    assert.match(await refusalOf(createProject(t, null), ['import', '-'], { input: '#\n'.repeat(2e6) }), /1 MB/));

  test('10,000 workers that share an anchor, defaults and an env file are within them', async (t) => {
    const yaml = `x-a: &a {stop_timeout: 1m}\ndefaults: {env_file: .env}\n${workers(10_000, ', <<: *a')}`;
    const { stdout } = await createProject(t, yaml, { '.env': variables(80) }).ok(['check']);
    assert.match(stdout, /is valid: 10000 workers/);
  });
});
