import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { readProc } from '../test/support/processes.ts';
import { BIN } from '../test/support/project.ts';
import { OURS } from './rows.ts';
import type { Site } from './site.ts';

/** Workers named w0, w1 and so on, each an entry of its own, that all run one executable file. */
export interface Workload {
  readonly count: number;
  readonly program: string;
  readonly limitMb?: number;
  /** PM2 and supervisord stay at their default, without timestamps. */
  readonly log?: 'stamped' | 'bare' | undefined;
}

export interface Contender {
  readonly name: string;
  readonly hasLimits: boolean;
  /** Of its own processes, the topmost first. */
  readonly titles: readonly RegExp[];
  readonly stopSignal: string;
  /** Writes its config, with default settings. */
  configure(site: Site, workload: Workload): Commands;
}

export interface Commands {
  readonly start: readonly string[];
  readonly status: readonly string[];
  readonly noOp?: readonly string[];
  /** Where a signal is not the quickest way. */
  readonly stop?: readonly string[];
  /** Of w0. */
  readonly logFile: string;
}

export const ours = (...args: string[]): string[] => [process.execPath, BIN, ...args];
export const pm2 = (...args: string[]): string[] => [
  process.execPath,
  join(import.meta.dirname, 'node_modules/pm2/bin/pm2'),
  ...args,
];
const namesOf = ({ count }: Workload): string[] => Array.from({ length: count }, (_, index) => `w${index}`);

export const OUR_SUPERVISOR: Contender = {
  name: OURS,
  hasLimits: true,
  titles: [/^tsup-ervisor /, /tsup-ervisor.standby/],
  stopSignal: 'SIGTERM',
  configure(site, workload) {
    const worker = (): object => ({
      command: [workload.program],
      memory_limit: workload.limitMb && `${workload.limitMb}MB`,
      log: workload.log === 'bare' ? { timestamps: false } : undefined,
    });
    site.write(
      'supervisor.yaml',
      stringify({ log_dir: 'logs', workers: Object.fromEntries(namesOf(workload).map((name) => [name, worker()])) }),
    );
    return {
      start: ours('start', '-d'),
      status: ours('status'),
      noOp: ours('watchdog'),
      logFile: site.path('logs/w0.log'),
    };
  },
};

const PM2: Contender = {
  name: 'PM2',
  hasLimits: true,
  titles: [/^PM2 v/],
  stopSignal: 'SIGTERM',
  configure(site, workload) {
    const app = {
      script: workload.program,
      interpreter: 'none',
      max_memory_restart: workload.limitMb && `${workload.limitMb}M`,
    };
    const file = site.write(
      'ecosystem.json',
      JSON.stringify({ apps: namesOf(workload).map((name) => ({ name, ...app })) }),
    );
    return {
      start: pm2('start', file),
      status: pm2('status'),
      noOp: pm2('ping'),
      stop: pm2('kill'),
      logFile: site.path('pm2/logs/w0-out.log'),
    };
  },
};

const SUPERVISORD: Contender = {
  name: 'supervisord',
  hasLimits: false,
  titles: [/\/supervisord\0/],
  stopSignal: 'SIGTERM',
  configure(site, workload) {
    const sections = [
      `[supervisord]\nchildlogdir=${site.dir}\nminfds=${Math.max(1024, workload.count * 6)}`,
      `[unix_http_server]\nfile=${site.path('socket')}`,
      `[supervisorctl]\nserverurl=unix://${site.path('socket')}`,
      '[rpcinterface:supervisor]\nsupervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface',
      ...namesOf(workload).map(
        (name) =>
          `[program:${name}]\ncommand=${workload.program}\nautorestart=true\nstdout_logfile=${site.path(`${name}.log`)}`,
      ),
    ];
    const config = ['-c', site.write('supervisord.conf', sections.join('\n'))];
    return {
      start: ['supervisord', ...config],
      status: ['supervisorctl', ...config, 'status'],
      noOp: ['supervisorctl', ...config, 'pid'],
      logFile: site.path('w0.log'),
    };
  },
};

/** runit and s6 take a folder a service, with a logger only where one is asked for. */
function writeServices(site: Site, workload: Workload, logger: string): string[] {
  return namesOf(workload).map((name) => {
    site.write(`services/${name}/run`, readFileSync(workload.program, 'utf8'));
    if (workload.log) site.write(`services/${name}/log/run`, `#!/bin/sh\nmkdir -p logs\nexec ${logger} ./logs\n`);
    return site.path(`services/${name}`);
  });
}

const RUNIT: Contender = {
  name: 'runit',
  hasLimits: false,
  titles: [/^runsvdir\0/, /^runsv\0/, /^svlogd\0/],
  stopSignal: 'SIGHUP',
  configure(site, workload) {
    const services = writeServices(site, workload, workload.log === 'bare' ? 'svlogd' : 'svlogd -tt');
    return {
      start: ['runsvdir', site.path('services')],
      status: ['sv', 'status', ...services],
      logFile: `${services[0]}/log/logs/current`,
    };
  },
};

const S6: Contender = {
  name: 's6',
  hasLimits: false,
  titles: [/^s6-svscan\0/, /^s6-supervise\0/, /^s6-log\0/],
  stopSignal: 'SIGTERM',
  configure(site, workload) {
    const services = writeServices(site, workload, `s6-log ${workload.log === 'bare' ? '' : 'T'} s50000000`);
    const status = ['sh', '-c', 'for service; do s6-svstat "$service"; done', '-', ...services];
    return {
      start: ['s6-svscan', '-c', '4000', site.path('services')],
      status,
      logFile: `${services[0]}/log/logs/current`,
    };
  },
};

const ALL = [OUR_SUPERVISOR, PM2, SUPERVISORD, RUNIT, S6];
/** `BENCH_ONLY=tsup-ervisor,PM2` leaves the others out. */
export const CONTENDERS = ALL.filter(({ name }) => process.env.BENCH_ONLY?.split(',').includes(name) ?? true);

export function ownProcesses(site: Site, { titles }: Contender): number[] {
  const pids = site.processes();
  return titles.flatMap((title) => pids.filter((pid) => title.test(readProc(pid, 'cmdline'))));
}

export function writeSleeper(site: Site): string {
  return site.write('sleeper', '#!/bin/sh\necho $$ > "$REPORT"\nexec sleep 99999\n');
}

/** Starts it, and resolves with the time until every worker has reported. */
export async function startUp(
  site: Site,
  contender: Contender,
  workload: Workload,
): Promise<Commands & { startMs: number }> {
  const commands = contender.configure(site, workload);
  const startedAt = performance.now();
  void site.run(commands.start);
  await site.untilReports(workload.count);
  return { ...commands, startMs: performance.now() - startedAt };
}
