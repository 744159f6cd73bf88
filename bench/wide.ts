import { once } from 'node:events';
import { appendFileSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { kill } from '../test/support/processes.ts';
import { OUR_SUPERVISOR, ours, ownProcesses, startUp, writeSleeper } from './contenders.ts';
import { cpuMs, privateMb } from './idle.ts';
import { median, medianOf, OURS, type Row } from './rows.ts';
import { onSite, type Site } from './site.ts';
import { timeRespawns } from './supervising.ts';

const COMMANDS = [
  'check',
  'status',
  'reload',
  'why w0',
  'show w0',
  'list',
  'exec w0 -- true',
  'metrics',
  'logs -n 50',
  'restart --supervisor',
];

const row = (measure: string, value: number, unit = 'ms'): Row => ({
  measure,
  unit,
  better: 'lower',
  results: { [OURS]: value },
});

/** Our own commands, on inputs that no peer is compared on. */
export async function wideRows(): Promise<Row[]> {
  const trials = [
    bareNode,
    ...[1, 100, 1000].map((count) => (site: Site) => everyCommand(site, count)),
    manyJobs,
    healthChecks,
    largeLogs,
    busyHost,
    underFire,
  ];
  const rows: Row[] = [];
  for (const trial of trials) rows.push(...(await onSite(trial)));
  return rows;
}

async function bareNode(site: Site): Promise<Row[]> {
  await startUp(site, OUR_SUPERVISOR, { count: 1, program: writeSleeper(site) });
  await sleep(1500);
  const pairs = [];
  while (pairs.length < 41)
    pairs.push([await site.time([process.execPath, '-e', '0']), await site.time(ours('watchdog'))] as const);
  return [
    row('`node -e 0`', median(pairs.map(([bare]) => bare))),
    row('`watchdog` no-op', median(pairs.map(([, watchdog]) => watchdog))),
  ];
}

async function everyCommand(site: Site, count: number): Promise<Row[]> {
  await startUp(site, OUR_SUPERVISOR, { count, program: writeSleeper(site) });
  await sleep(2500);
  const rows: Row[] = [];
  const about = `${count.toLocaleString('en')} worker${count === 1 ? '' : 's'}`;
  for (const command of COMMANDS) {
    rows.push(row(`\`${command}\`, ${about}`, await medianOf(5, () => site.time(ours(...command.split(' '))))));
  }
  rows.push(
    row(`kill -9 of the supervisor until the next listens, ${about}`, await medianOf(3, () => timeTakeover(site))),
  );
  rows.push(row(`\`add --no-apply\`, ${about}`, await site.time(ours('add', 'x', '--no-apply', '--', 'true'))));
  rows.push(row(`\`pause\`, ${about}`, await site.time(ours('pause'))));
  rows.push(row(`\`resume\`, ${about}`, await site.time(ours('resume'))));
  return [...rows, row(`\`stop\`, ${about}`, await site.time(ours('stop')))];
}

async function timeTakeover(site: Site): Promise<number> {
  await sleep(1000);
  const [pid] = ownProcesses(site, OUR_SUPERVISOR);
  const root = site.path('.local/state/tsup-ervisor');
  const socket = join(root, readdirSync(root)[0] ?? '', 'private/control.sock');
  const madeAt = (): number | undefined => statSync(socket, { throwIfNoEntry: false })?.ctimeMs;
  const [before, killedAt] = [madeAt(), performance.now()];
  kill(pid);
  while ((madeAt() ?? before) === before) await sleep(1);
  return performance.now() - killedAt;
}

async function manyJobs(site: Site): Promise<Row[]> {
  const yearly = Array.from({ length: 999 }, (_, index) => [
    `j${index}`,
    { command: 'true', schedule: `${index % 60} ${index % 24} 29 2 *`, timezone: 'Europe/Berlin' },
  ]);
  const clock = { command: 'date +%s%3N > "$REPORT"', schedule: '* * * * * *' };
  site.write('supervisor.yaml', stringify({ jobs: { ...Object.fromEntries(yearly), clock } }));
  const startMs = await site.time(ours('start', '-d'));
  await site.untilReports(16);
  const lateMs = site.reports.slice(1).map((at) => Number(at) % 1000);
  const runMs = await medianOf(5, () => site.time(ours('run', 'j0')));
  await site.time(ours('stop', 'clock'));
  await sleep(20_000);
  const pids = ownProcesses(site, OUR_SUPERVISOR);
  const before = cpuMs(pids);
  await sleep(20_000);
  return [
    row('`start -d`, 1,000 jobs', startMs),
    row('`run`, 1,000 jobs', runMs),
    row('From its slot until a job runs, 1,000 jobs, worst of 15', Math.max(...lateMs)),
    row('Idle CPU, 1,000 jobs', (cpuMs(pids) - before) / 20, 'ms/s'),
  ];
}

async function healthChecks(site: Site): Promise<Row[]> {
  const [instances, everySeconds, rounds] = [50, 2, 3];
  const server = createServer((_, response) => response.end()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const http = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const rows: Row[] = [];
  for (const [kind, check] of Object.entries({ http: { http, external: true }, command: { command: ['true'] } })) {
    const health = { ...check, every: `${everySeconds}s` };
    site.write('supervisor.yaml', stringify({ workers: { w: { command: 'sleep 99999', instances, health } } }));
    await site.time(ours('start', '-d'));
    await sleep(everySeconds * 1000);
    const pids = ownProcesses(site, OUR_SUPERVISOR);
    const before = cpuMs(pids);
    await sleep(rounds * everySeconds * 1000);
    rows.push(row(`CPU of one \`${kind}\` health check`, (cpuMs(pids) - before) / (rounds * instances)));
    await site.time(ours('stop'));
  }
  server.close();
  return rows;
}

async function largeLogs(site: Site): Promise<Row[]> {
  site.write('supervisor.yaml', stringify({ log_dir: 'logs', workers: { w0: { command: 'true' } } }));
  const line = `${new Date(Date.now() - 3_600_000).toISOString()} w0.0 ${'x'.repeat(69)}\n`;
  const file = site.write('logs/w0.log', line.repeat(10));
  const tail = (): Promise<number> => medianOf(5, () => site.time(ours('logs', '-n', '50')));
  const small = await tail();
  for (const suffix of ['', '.1', '.2', '.3', '.4']) appendFileSync(file + suffix, line.repeat(500_000));
  return [
    row('`logs -n 50`, 1 KB of logs, no supervisor', small),
    row('`logs -n 50`, 250 MB', await tail()),
    row(
      '`logs --since 10m`, 250 MB that are older',
      await medianOf(5, () => site.time(ours('logs', '--since', '10m'))),
    ),
    row('`logs --since 2h`, printing 250 MB', await site.time(ours('logs', '--since', '2h'))),
  ];
}

async function busyHost(site: Site): Promise<Row[]> {
  await site.time(['sh', '-c', 'for i in $(seq 2000); do sleep 99999 & done']);
  const { startMs, status } = await startUp(site, OUR_SUPERVISOR, {
    count: 100,
    program: writeSleeper(site),
    limitMb: 500,
  });
  await sleep(2500);
  const among = '100 workers among 2,000 other processes';
  return [
    row(`Cold start, ${among}`, startMs),
    row(`kill -9 until the successor runs, ${among}`, await timeRespawns(site, 15)),
    row(`\`status\`, ${among}`, await medianOf(5, () => site.time(status))),
  ];
}

async function underFire(site: Site): Promise<Row[]> {
  site.write(
    'supervisor.yaml',
    stringify({
      workers: {
        flood: { command: `yes ${'x'.repeat(99)}` },
        crash: { command: 'false', instances: 50, backoff: { max: '100ms' } },
      },
    }),
  );
  await site.time(ours('start', '-d'), 1);
  const during = 'one worker flooding its log and 50 crashing every 100 ms';
  return [
    row(`\`status\`, ${during}`, await medianOf(15, () => site.time(ours('status'), 1))),
    row(`\`stop\`, ${during}`, await site.time(ours('stop'))),
  ];
}

/** Takes several minutes, so it runs only when named. */
export function soakRows(): Promise<Row[]> {
  return onSite(async (site) => {
    const crash = {
      command: 'echo output; echo >> "$HOME/runs"; exit 1',
      instances: 20,
      backoff: { min: '1ms', max: '1ms' },
      memory_limit: '1GB',
    };
    site.write('supervisor.yaml', stringify({ workers: { crash } }));
    await site.time(ours('start', '-d'), 1);
    const pids = ownProcesses(site, OUR_SUPERVISOR);
    const rows: Row[] = [];
    for (const restarts of [10_000, 50_000, 100_000]) {
      while (readFileSync(site.path('runs')).length < restarts) await sleep(500);
      const after = `after ${restarts.toLocaleString('en')} restarts`;
      rows.push(
        row(`Private memory ${after}`, privateMb(pids), 'MB'),
        row(`Descriptors ${after}`, readdirSync(`/proc/${pids[0]}/fd`).length, 'count'),
      );
    }
    return rows;
  });
}
