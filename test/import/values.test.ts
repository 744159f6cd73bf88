import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { assertNamed, imported } from './support.ts';

const outputOf = ({ argv }, env) =>
  execFileSync(argv[0], argv.slice(1), { env: { ...process.env, ...env }, encoding: 'utf8' });
const pm2 = (keys) => ({ 'a.config.js': `const { V } = process.env; module.exports = { name: 'a', ${keys} };` });

test('a secret that is typed in any format is named', (t) => {
  for (const [files, place] of [
    [pm2("script: 'a.js', args: '--db-password hunter2secret'"), 'args'],
    [{ 'a.json': '{ "script": "a.js", "env": { "DB": "pg://u:hunter2secret@h" } }' }, 'env.DB'],
    [{ 'a.conf': '[program:a]\ncommand=a\nenvironment=DB_PASSWORD="hunter2secret"' }, 'env.DB_PASSWORD'],
    [{ crontab: 'V_PASSWORD=hunter2secret\n@daily /bin/a' }, 'env.V_PASSWORD'],
    [{ Procfile: 'a: TOKEN=hunter2secret a' }, 'command'],
  ])
    assertNamed(imported(t, files), `${place}: may hold a secret`);
  assert.doesNotMatch(imported(t, { Procfile: 'a: a --token $TOKEN --queue mail' }).yaml, /secret/);
});

test('a variable is split only where it is unquoted', (t) => {
  const env = { V: '--a --b' };
  for (const files of [
    { 'a.conf': '[program:a]\ncommand=printf <%%s> %(ENV_V)s "%(ENV_V)s"' },
    pm2('script: \'printf\', args: `<%s> ${V} "${V}"`'),
  ]) {
    const { a } = imported(t, files, { env: { V: '--one --two' } }).load(env);
    assert.equal(outputOf(a, env), '<--a><--b><--a --b>');
  }
});

test("a variable in the script of PM2's shell stays text", (t) => {
  const env = { V: 'hi; echo EXECUTED' };
  for (const keys of ['script: `echo ${V} && true`', "script: '/bin/sh', args: ['-c', `echo '${V}'`]"])
    assert.equal(outputOf(imported(t, pm2(keys), { env: { V: 'a-long-value' } }).load(env).a, env), `${env.V}\n`);
});

test("another user's cron job does not inherit the supervisor's variables, and supervisord's program does", (t) => {
  assert.doesNotMatch(imported(t, { crontab: '@daily nobody /bin/a' }, { from: 'system-crontab' }).yaml, /inherit_env/);
  assert.match(imported(t, { 'a.conf': '[program:a]\ncommand=a\nuser=nobody' }).yaml, /inherit_env: true/);
});

test("cronie's random ranges, its leading dash and full names are read", (t) => {
  for (const [given, schedule] of [
    ['0~30 2 * * *', '0 2 * * *'],
    ['~ * * * *', '0 * * * *'],
    ['5~/10 ~ ~ * *', '5-59/10 0 1 * *'],
    ['-1 2 * * *', '1 2 * * *'],
    ['0 0 * January sunday', '0 0 * Jan sun'],
  ]) {
    const result = imported(t, { 'jobs.txt': `${given} /bin/a` });
    assert.equal(result.load().a.job.schedule, schedule);
    if (given.includes('~')) assertNamed(result, 'at random');
  }
});
