import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { homedir, userInfo } from 'node:os';
import { test } from 'node:test';
import { compileSchedule } from '../../src/config/schedule.ts';
import { assertNamed, assertRefused, imported } from './support.ts';

const only = (t, text) => Object.values(imported(t, { crontab: text }).load())[0];
const outputOf = ({ argv, env }) =>
  execFileSync(argv[0], argv.slice(1), { env: { ...process.env, ...env }, encoding: 'utf8' });

test('lines become named jobs, with the variables above them', (t) => {
  const result = imported(t, {
    'jobs.txt': `MAILTO=ops@example.com
A = "x y"
# every minute
* * * * *\tcd /srv/shop && php artisan schedule:run >> /dev/null 2>&1
A=$HOME/z # kept
CRON_TZ=Asia/Tokyo
@daily /usr/bin/nice -n 5 /opt/backup.sh
30 4 * * mon-fri /opt/backup.sh full
@reboot node /opt/bot.js
* * * * * /usr/bin/tsup-ervisor watchdog -c /srv/supervisor.yaml`,
  });
  const specs = result.load();
  assert.deepEqual(
    Object.values(specs).map(({ name, job, cwd, env }) => [name, job?.schedule, job?.overlap, job?.timezone, cwd, env]),
    [
      ['bot', undefined, undefined, undefined, homedir(), { A: '$HOME/z # kept' }],
      ['schedule-run', '* * * * *', 'allow', null, '/srv/shop', { A: 'x y' }],
      ['backup', '@daily', 'allow', 'Asia/Tokyo', homedir(), { A: '$HOME/z # kept' }],
      ['backup-2', '30 4 * * mon-fri', 'allow', 'Asia/Tokyo', homedir(), { A: '$HOME/z # kept' }],
    ],
  );
  assert.deepEqual([specs.bot.restart, specs['schedule-run'].leaveChildren], ['never', true]);
  assertNamed(result, 'MAILTO', '@reboot', 'CRON_TZ', 'watchdog');
});

test("a stop waits for Laravel's scheduler, and signals other jobs", (t) => {
  const result = imported(t, { crontab: '* * * * * php /srv/artisan schedule:run\n@daily php artisan backup:run' });
  assert.deepEqual(
    Object.values(result.load()).map(({ stopSignal, stopTimeoutMs }) => [stopSignal, stopTimeoutMs]),
    [
      ['none', 7_200_000],
      ['SIGTERM', 300_000],
    ],
  );
});

// What Debian's cron 3.0pl1 printed for each.
for (const [command, output] of [
  [String.raw`printf '[\%s]' 'a\\b' 'c\d' '\\\%'`, String.raw`[a\b][c\d][\%]`],
  [String.raw`cat%l1\%x%a\\b\c%%`, 'l1%x\na\\\\b\\c\n\n'],
  ['cat%one', 'one\n'],
]) {
  test(`% rules: ${command}`, (t) => assert.equal(outputOf(only(t, `@hourly ${command}`)), output));
}

test('input stays text, and reaches the whole command', (t) =>
  assert.equal(outputOf(only(t, "@hourly true; cat # all%$(id) it's")), "$(id) it's\n"));

test("cronie's -n is no part of the command, with or without a user", (t) => {
  for (const user of ['', userInfo().username])
    assert.deepEqual(only(t, `@daily ${user} -n date -u`).argv, ['date', '-u']);
});

test('a job under a shell is named after what the shell runs', (t) => {
  for (const shell of ['sh -lc', '/bin/bash -l -c'])
    assert.equal(only(t, `@daily ${shell} 'cd /srv && RAILS_ENV=live bundle exec rake mail:send'`).name, 'mail-send');
});

test('dollars and tildes that cron left alone stay text', (t) =>
  assert.deepEqual(only(t, 'A=~/x:$PATH:/a:~\nB=$~/\n@daily true').env, { A: '~/x:$PATH:/a:~', B: '$~/' }));

test('SHELL runs the command', (t) =>
  assert.equal(outputOf(only(t, 'SHELL=/bin/bash\n@hourly echo {a,b} ${BASH:+yes}')), 'a b yes\n'));

test('SHELL also runs what flock -c was given', (t) => {
  const spec = only(t, "SHELL=/bin/bash\n@hourly flock -n /tmp/a.lock -c 'true; echo {a,b}' 2>&1");
  assert.equal(outputOf(spec), 'a b\n');
});

for (const [command, overlap, last] of [
  ['flock -n /tmp/a.lock php a.php', 'skip', 'php a.php'],
  ['/usr/bin/flock -xn /tmp/a.lock -c "php a.php"', 'skip', 'php a.php'],
  ['cd /srv && flock -w 0 /tmp/a.lock php a.php >log 2>&1', 'skip', '/bin/sh -c exec php a.php >log 2>&1'],
  ["flock --nonblock /tmp/a.lock -c 'a; b' >log", 'skip', "/bin/sh -c exec /bin/sh -c 'a; b' >log"],
  ['flock /tmp/a.lock php a.php', 'allow', 'flock /tmp/a.lock php a.php'],
  ['flock -sn /tmp/a.lock php a.php', 'allow', 'flock -sn /tmp/a.lock php a.php'],
  ['flock -n /tmp/a.lock a || alert', 'allow', '/bin/sh -c flock -n /tmp/a.lock a || alert'],
  ['flock -n /tmp/a.lock a\n@daily flock -n /tmp/a.lock b', 'skip', 'flock -n /tmp/a.lock a'],
]) {
  test(`${JSON.stringify(command)} has overlap ${overlap}`, (t) => {
    const { job, argv } = only(t, `@hourly ${command}`);
    assert.deepEqual([job.overlap, argv.join(' ')], [overlap, last]);
  });
}

test('schedules keep the meaning that cron gives them', (t) => {
  const next = (schedule) => {
    const slot = compileSchedule(only(t, `${schedule} true`).job.schedule, 'UTC')(Date.UTC(2027, 0, 2, 0, 30));
    return new Date(slot).toISOString().slice(0, 16);
  };
  assert.equal(next('0 0 9 * 1'), '2027-01-04T00:00');
  assert.equal(next('0 0 */2 * 1'), '2027-01-11T00:00');
  assert.equal(next('*/90 * * * *'), '2027-01-02T01:00');
  assert.equal(only(t, '0 0 31 2 * true').job.schedule, null);
});

test('a system crontab names a user, by its folder, by --from or because the user exists', (t) => {
  const { username } = userInfo();
  for (const [name, from] of [['cron.d/shop'], ['a', 'system-crontab'], ['crontab']]) {
    const { date } = imported(t, { [name]: `0 * * * * ${username} date -u` }, { from }).load();
    assert.deepEqual([date.user.name, date.argv], [username, ['date', '-u']]);
  }
  assert.deepEqual(only(t, '0 * * * * nobody --all').argv, ['nobody', '--all']);
  assertNamed(imported(t, { crontab: '@daily root date' }), 'system crontab');
  assert.deepEqual(only(t, '0 * * * * sync -f').argv, ['sync', '-f']);
});

for (const [text, line, cause] of [
  ['A=1\n* * * * true', 2, /five time fields/],
  ['\n61 * * * * true', 2, /not a schedule/],
  ['* * * * * * true', 1, /has more/],
  ['@often true', 1, /not a schedule/],
  ['@daily tar cf $(date +%F).tar .', 1, /first %/],
  ['@daily echo "a', 1, /never closed/],
  ['A="1\n@daily true', 1, /quotes/],
  ['CRON_TZ=Mars\n@daily true', 2, /CRON_TZ/],
  [
    '* * * * * no-such-user /usr/bin/php artisan schedule:run',
    1,
    /neither a user nor a program.*--from system-crontab/,
  ],
  ['@daily no-such-user own-tool\n@daily no-such-user cd /srv && rake', 2, /neither a user/],
  ['@daily -s date', 1, /option of cron/],
  ['@daily php\u00a0a.php', 1, /no-break/],
  ['# nothing', 1, /nothing to import/],
]) {
  test(`refuses ${JSON.stringify(text)}`, (t) => assertRefused(t, { crontab: text }, line, cause));
}
