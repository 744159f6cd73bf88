import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { cronCommand } from '../../src/core/cron-line.ts';
import { startLinesInCrontab, startLinesInUnit } from '../../src/core/start-lines.ts';
import { longestStopMs, systemdUnit, unitName } from '../../src/core/systemd-unit.ts';

const summary = (startLines) =>
  startLines.map(({ command, config, stateDir }) => [command, config, stateDir].join(' ').trim());

test('a crontab is read as cron and the shell would', () => {
  for (const [crontab, ...expected] of [
    ['@reboot cd shop && npx tsup-ervisor start -d', 'start /home/me/shop/.'],
    ['@reboot (cd /a; ./node_modules/.bin/tsup-ervisor apply -c b.yaml) >> log 2>&1', 'apply /a/b.yaml'],
    ['* * * * * tsup-ervisor --config=$HOME/a --state-dir ~/s watchdog', 'watchdog /home/me/a /home/me/s'],
    ['APP = "/a b"\n*/5 * * * * flock -n /l tsup-ervisor start -c "$APP" # -c /no', 'start /a b'],
    [`@reboot bash -lc 'cd /a && tsup-ervisor start -d'`, 'start /a/.'],
    ['@reboot TSUP_ERVISOR_STATE_DIR=/s /bin/tsv watchdog -c /a', 'watchdog /a /s'],
    ['# @reboot tsup-ervisor start -c /a'],
    ['@reboot tsup-ervisor stop -c /a; tsup-ervisor watchdog --print'],
    ['@reboot cat %tsup-ervisor start'],
    ['SHELL=/usr/sbin/nologin\n@reboot tsup-ervisor start'],
  ])
    assert.deepEqual(summary(startLinesInCrontab(crontab, '/home/me')), expected, crontab);
});

test('a unit written by hand is read too', () => {
  const unit =
    '[Service]\nWorkingDirectory=%h/shop\n#ExecStart=tsup-ervisor apply\nExecStart=-/bin/tsup-ervisor \\\n start -d';
  assert.deepEqual(summary(startLinesInUnit(unit, '/home/me')), ['start /home/me/shop/.']);
});

test('any path comes back from the line or the unit that it was written to', () => {
  const paths = fc.string({ unit: fc.constantFrom(...' %$"\'\\;#&~>{}hé=') }).map((text) => `/${text}`);
  fc.assert(
    fc.property(paths, (file) => {
      const line = `* * * * * ${cronCommand(['tsup-ervisor', 'watchdog', '-c', file])}`;
      const config = { file, specs: [], onEvent: [] };
      const unit = systemdUnit({
        config,
        program: ['/tsup-ervisor'],
        project: ['-c', file],
        env: {},
        umask: 0,
        user: null,
      });
      for (const [startLine] of [startLinesInCrontab(line, '/'), startLinesInUnit(unit)])
        assert.equal(startLine.config, file);
    }),
    { seed: 3, numRuns: 1000 },
  );
});

test('stop time-outs add up along the longest chain', () => {
  const spec = (name, stopTimeoutMs, ...dependsOn) => ({ name, stopTimeoutMs, dependsOn });
  const diamond = [spec('db', 1), spec('a', 10, 'db'), spec('b', 20, 'db'), spec('web', 100, 'a', 'b'), spec('x', 120)];
  assert.equal(longestStopMs(diamond), 121);
  assert.equal(longestStopMs([...diamond, spec('y', null)]), Infinity);
  assert.equal(longestStopMs(Array.from({ length: 9000 }, (_, n) => spec(`w${n}`, 1, `w${n + 1}`))), 9000);
});

test('a unit is named after its project', () => {
  assert.equal(unitName('/srv/my shop/current/supervisor.yaml'), 'tsup-ervisor-srv-my-shop');
  assert.equal(unitName('/srv/shop/night.yml'), 'tsup-ervisor-srv-shop-night');
});
