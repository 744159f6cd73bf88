import { execFileSync, spawn } from 'node:child_process';
import { join } from 'node:path';
import { createUser } from './accounts.ts';
import { ROOT } from './project.ts';
import { until } from './until.ts';

// Cron may be only unpacked, so nothing that its package sets up is relied on.
const SET_UP = `
  mount -t tmpfs none /var/spool && install -d -m 1777 /var/spool/cron/crontabs && mount -t tmpfs none /run &&
  mkdir /run/etc && cp -a /etc/. /run/etc && rm -rf /run/etc/crontab /run/etc/cron.d /run/etc/systemd &&
  mkdir /run/etc/cron.d && mount --bind /run/etc /etc &&
  install -D "$(command -v "$1/crontab" || command -v crontab)" /run/bin/crontab &&
  mkdir -p /run/systemd/system && echo ready && read go && PATH=$PATH:/usr/sbin && exec cron -f`;

/**
 * A host with only this test's crontabs, units and processes, and a user on it. `as` runs the CLI there as that user,
 * `shell` a script as root, and `startCron` Debian's cron. With `ownPids` false, pids are the test's own.
 */
export async function isolatedHost(t, project, { ownPids = true } = {}) {
  const user = createUser(t, project);
  const pids = ownPids ? ['--pid', '--kill-child', '--mount-proc'] : [];
  const host = spawn('unshare', ['--mount', ...pids, 'sh', '-c', SET_UP, '-', join(ROOT, '.programs/root/usr/bin')], {
    env: project.env,
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  t.after(() => host.kill('SIGKILL'));
  await until(() => host.stdout.read());
  const enter = ['nsenter', `--target=${host.pid}`, '--mount', `--pid=/proc/${host.pid}/ns/pid_for_children`];
  const ids = [`--setuid=${user.uid}`, `--setgid=${user.gid}`];
  const wrap = [...enter, `--wd=${project.dir}`, ...ids, 'env', 'PATH=/run/bin:/usr/bin:/bin'];
  const run = ([program, ...args], input) =>
    execFileSync(program, args, { input, env: project.env, encoding: 'latin1' });
  return {
    user,
    as: { bin: user.as.bin, env: user.as.env, wrap },
    crontab: (argument, input) => run([...wrap, 'crontab', argument], input),
    shell: (script, ...args) => run([...enter, 'sh', '-ec', script, '-', ...args]),
    startCron: () => host.stdin.end('\n'),
  };
}
