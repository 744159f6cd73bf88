import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import fc from 'fast-check';
import { parse } from 'yaml';
import { parseCommandLine, splitWords } from '../../src/config/command-line.ts';
import { parseYaml } from '../../src/config/document.ts';
import { loadConfig } from '../../src/config/load.ts';

const dir = mkdtempSync(join(tmpdir(), 'tsup-config-'));
after(() => rmSync(dir, { recursive: true }));

function load(yaml, envFile = '', env = {}) {
  writeFileSync(join(dir, 'supervisor.yaml'), yaml);
  writeFileSync(join(dir, '.env'), envFile);
  return loadConfig({ file: join(dir, 'supervisor.yaml'), env, stateDir: '/state' }).config;
}

function complaintOf(...args) {
  try {
    load(...args);
  } catch (error) {
    assert.equal(error.exitCode, 2, error.stack);
    return error.message.replaceAll(`${dir}/`, '');
  }
  assert.fail('it was accepted');
}

const worker = (...lines) => `workers:\n  a:\n    command: sleep 1\n${lines.map((line) => `    ${line}\n`).join('')}`;
const job = (...lines) => worker(...lines).replace('workers', 'jobs');

const MISTAKES = [
  [
    worker('memory_limt: 1G'),
    /^supervisor\.yaml:4: workers\.a\.memory_limt: unknown key\. Did you mean "memory_limit"\?$/,
  ],
  [worker('numprocs: 2'), /:4: .*Did you mean "instances"/],
  [worker('schedule: "@daily"'), /:4: .*a key of "jobs"/],
  [worker('log:', '  kepe: 1'), /:5: workers\.a\.log\.kepe: .*"keep"/],
  ['worker:\n  a: {command: x}\n', /:1: worker: .*"workers"/],
  [worker('memory_limit: 128'), /:4: .*a size with its unit.*found "128"/],
  [worker('stop_timeout: 30'), /:4: .*a duration with its unit/],
  [worker('restart: sometimes'), /:4: .*one of "always", "on-failure", "never"/],
  [worker('instances: -1'), /:4: .*a whole number/],
  [worker('memory_limit: 2G', 'memory_kill: 1G'), /:5: .*higher than/],
  [worker('script: a.php'), /:3: .*not both/],
  [worker('env: [A=1]'), /:4: .*a map of NAME: value, but found a list/],
  [worker('cwd: ${NOPE}'), /^[^\n]*:4: .*NOPE is not set[^\n]*$/],
  [worker('user: no-such-user'), /:4: .*there is no user/],
  [worker('depends_on: b'), /:4: .*there is no worker "b"/],
  [`${worker('depends_on: b')}  b: {command: x, depends_on: a}\n`, /:4: .*cycle: a → b → a/],
  [worker('ready: {port: 80, log: up}'), /:4: .*only one of/],
  [worker('ready: {log: "("}'), /:4: .*a regular expression/],
  [worker('queue: orders'), /:4: .*needs "redis"/],
  [worker('command: again'), /:4: "command" is given twice/],
  [`redis: redis//:hunter22@host\n${worker()}`, /^(?!.*hunter22).*:1: redis: /],
  [`redis: redis://:hunter22@host/first\n${worker()}`, /^(?!.*hunter22).*:1: redis: .*database must be a number/],
  ['workers:\n\ta:\n', /:2: .*spaces, not tabs/],
  ['workers:\n  a:\n    listen: [::1]:3000\n', /:3: .*quote an IPv6 address/],
  ['workers:\n  a:\n', /:2: .*nothing to run/],
  ['workers:\n  a: php a.php\n', /:2: .*expected a map/],
  ['workers:\n  a:\n    command: echo "open\n', /:3: .*never closed/],
  ['workers:\n  ../a: {command: x}\n', /:2: .*a name is/],
  ['workers:\n  a.1: {command: x}\n', /:2: .*means an instance/],
  [`defaults:\n  instances: many\n${worker()}  b: {command: x}\n`, /^[^\n]*:2: defaults\.instances: [^\n]*$/],
  [`x-base: &base\n  instancs: 2\n${worker('<<: *base')}`, /:2: workers\.a\.instancs: .*"instances"/],
  [job('schedule: */5 * * * *'), /:4: quote the schedule/],
  [job('schedule: * * * * *'), /:4: quote the schedule/],
  [job('schedule: @daily'), /:4: quote the schedule/],
  [job('schedule: "0 0 30 2 *"'), /:4: .*no such date/],
  [job('schedule: "* * * *"'), /:4: .*4 fields/],
  [job('schedule: "@daily"', 'timezone: Europe/Berlln'), /:5: .*unknown time zone.*"Europe\/Berlin"/],
  [worker('instances: 10001'), /10001 processes in all is over the limit of 10000/],
  [`${worker()}#${' '.repeat(2 ** 20)}`, /over the limit of 1 MB/],
  [
    `x-0: &a0 [a, a]\n${Array.from({ length: 40 }, (_, index) => `x-${index + 1}: &a${index + 1} [*a${index}, *a${index}]\n`).join('')}${worker('args: *a40')}`,
    /alias/,
  ],
  [Buffer.from(worker('cwd: caf\xe9'), 'latin1'), /:4: .*save the file as UTF-8/],
  ['workers:\n  a:\n    command: php\u00a0a.php\n', /:3: .*no-break/],
  [worker('cwd:\u00a0/tmp', 'instances: 2'), /:4: .*no-break/],
  [`\`\`\`yaml\n${worker()}\`\`\`\n`, /:1: remove the ```/],
  ['', /:1: the file is empty/],
];
for (const [yaml, expected] of MISTAKES)
  test(`a mistake: ${expected}`, () => assert.match(complaintOf(yaml), expected));

test('a file means the same however it was saved', () => {
  const clean = worker('env: {NAME: é}', '# a comment', 'args:');
  const utf16 = Buffer.from(`\ufeff${clean.replaceAll('\n', '\r\n')}`, 'utf16le');
  for (const saved of [
    `\ufeff${clean}`,
    clean.replaceAll('\n', '  \r\n'),
    clean.replaceAll('\n', '\r'),
    utf16,
    Buffer.from(utf16).swap16(),
    `---\n${clean}\n\n`,
  ]) {
    assert.deepEqual(load(saved).specs, load(clean).specs);
  }
});

test('scalars arrive as typed, and variables are filled in everywhere but in a command line', () => {
  const yaml =
    'defaults: {env_file: .env}\nworkers:\n  a:\n    command: echo ${A}\n    instances: ${COUNT:-3}\n    env: {PIN: 007, V: 1.10, ON: yes, EMPTY: , A2: "${A}/${B}/$${A}/$$A", B: own}\n';
  const [spec] = load(yaml, 'B=file\nC=file', { A: '; rm -rf /' }).specs;
  assert.deepEqual(spec.env, {
    PIN: '007',
    V: '1.10',
    ON: 'yes',
    EMPTY: '',
    A2: '; rm -rf //file/${A}/$A',
    B: 'own',
    C: 'file',
  });
  assert.deepEqual([spec.argv, spec.instances], [['/bin/sh', '-c', 'exec echo ${A}'], 3]);
});

test('anchors and merges read as the YAML library reads them', () => {
  for (const text of [
    'a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}\nd: {<<: *b, z: 0}',
    'a: &a 1\nb: *a\nc: &a [2, {k}, p: q]\nd: *a\n&k e: *k',
    'l: &l [{x: 1}, {x: 2, y: 2}]\na: {<<: *l, <<: {z: 3}}\nb: {"<<": 1, __proto__: 2}\nc:\n? d',
  ])
    assert.deepEqual(parseYaml(text, 'f').data, parse(text, { schema: 'failsafe', merge: true, uniqueKeys: false }));
});

test('defaults merge key by key, and give a job only the keys of a job', () => {
  const yaml =
    'defaults: {instances: 2, memory_limit: 1G, env: {A: 1}, ready: {after: 5s, timeout: 9s}, overlap: queue, depends_on: db}\nworkers:\n  db: {command: x, env: {B: 2}, memory_limit: none, ready: {port: 80}}\njobs:\n  j: {command: x}\n';
  const [db, j] = load(yaml).specs;
  assert.deepEqual(
    [db.env, db.memoryLimitBytes, db.ready, db.dependsOn],
    [{ A: '1', B: '2' }, null, { kind: 'port', address: '80', timeoutMs: 9000 }, []],
  );
  assert.deepEqual([j.instances, j.memoryLimitBytes, j.job.overlap, j.dependsOn], [1, 2 ** 30, 'queue', ['db']]);
});

test('env files are read as Laravel and shells read them', () => {
  const text =
    '\ufeff# comment\r\nexport A = one # note\r\nB="two\nlines"\nC=\'${A} #x\'\nD="${A}/${HOME} \\"q\\" \\$A"\nE=\nF=a=b\n\nG=${NOPE:-x}\nH= # nothing';
  assert.deepEqual(load(worker('env_file: .env'), text, { HOME: '/h' }).specs[0].env, {
    A: 'one',
    B: 'two\nlines',
    C: '${A} #x',
    D: 'one//h "q" $A',
    E: '',
    F: 'a=b',
    G: 'x',
    H: '',
  });
});

for (const line of ['A=hunter#22', 'A=#hunter22', 'A="hunter22', 'A hunter22', 'A=hunter${22X}', 'A=“hunter22”']) {
  test(`an env file with ${line} is refused with its line, and without its value`, () => {
    assert.match(complaintOf(worker('env_file: .env'), `OK=1\n\n${line}\n`), /^(?!.*hunter)\.env:3: /);
  });
}

test('a command line is run directly only where a shell would give the same words', () => {
  const lines = fc
    .sample(fc.string({ unit: fc.constantFrom(...'ab  "\'#=~$\\*é\u00a0'), maxLength: 12 }), { seed: 5, numRuns: 3000 })
    .filter((line) => splitWords(line));
  const script = lines.map((line) => `set -- ${line}\nfor word; do printf '<%s>' "$word"; done; echo`).join('\n');
  const expected = execFileSync('sh', ['-c', script], { encoding: 'utf8' }).split('\n').slice(0, -1);
  assert.ok(lines.length > 300);
  assert.deepEqual(
    lines.map((line) =>
      splitWords(line)
        .map((word) => `<${word}>`)
        .join(''),
    ),
    expected,
  );
});

test('a shell with one command steps aside, and still passes its variables on', () => {
  const run = (line) => execFileSync('sh', parseCommandLine(line).slice(1), { encoding: 'utf8' });
  assert.equal(parseCommandLine('A="x y" printenv A 2>&1')[2], 'A="x y" exec printenv A 2>&1');
  assert.equal(run('A="x y" printenv A 2>&1'), 'x y\n');
  assert.equal(run('echo $((1 + 1)) && echo b | cat'), '2\nb\n');
});
