import type { Config, Environment, Spec } from './spec.ts';

export interface UnitRequest {
  readonly config: Config;
  /** Node and this package. */
  readonly program: readonly string[];
  /** The arguments that name the project. */
  readonly project: readonly string[];
  readonly env: Environment;
  readonly umask: number;
  /** Who the system runs it as. Null for a unit of the user's own manager. */
  readonly user: string | null;
}

/** For the supervisor's own exit, after its last worker's. */
const MARGIN_MS = 30_000;
/** Units stop in reverse order, so these stay up while jobs finish. One that is not installed is ignored. */
const SERVERS =
  'redis.service redis-server.service valkey.service valkey-server.service mysql.service mariadb.service postgresql.service';

export function systemdUnit({ config, program, project, env, umask, user }: UnitRequest): string {
  const name = unitName(config.file);
  const command = (verb: string): string => execLine([...program, verb, ...project]);
  const stopMs = longestStopMs(config.specs) + Math.max(0, ...config.onEvent.map(({ timeoutMs }) => timeoutMs));
  const isSystem = user !== null;
  return [
    `# Save as ${isSystem ? '/etc/systemd/system' : '~/.config/systemd/user'}/${name}.service. Stop the supervisor if it is running, then:`,
    ...(isSystem
      ? [`#   sudo systemctl enable --now ${name}`]
      : ['#   loginctl enable-linger', `#   systemctl --user enable --now ${name}`]),
    '[Unit]',
    `Description=Workers of ${config.file.replace(/[\p{Cc}\\]/gu, '?').replaceAll('%', '%%')}`,
    ...(isSystem
      ? [
          'Wants=network-online.target',
          'After=network-online.target remote-fs.target nss-user-lookup.target',
          '# So that these are still up while jobs finish at a shutdown.',
          `After=${SERVERS}`,
        ]
      : []),
    'StartLimitIntervalSec=0',
    '',
    '[Service]',
    ...(isSystem ? [`User=${user}`] : []),
    ...Object.entries(env).map(([variable, value]) => `Environment=${quote(`${variable}=${value}`)}`),
    `UMask=${umask.toString(8).padStart(4, '0')}`,
    `ExecStart=${command('start')}`,
    `ExecReload=${command('reload')}`,
    'SyslogIdentifier=tsup-ervisor',
    '# After a crash, or with a config that cannot be read. Not after "tsup-ervisor stop", which exits 1 if it had to kill.',
    'Restart=on-abnormal',
    'RestartForceExitStatus=2',
    'RestartSec=1',
    '# Signal only the supervisor. If it crashes, its workers go on, and the next one adopts them.',
    'KillMode=process',
    '# The stop_timeouts along the longest depends_on chain, and a margin. Print the unit again when they grow.',
    `TimeoutStopSec=${stopMs === Infinity ? 'infinity' : Math.ceil((stopMs + MARGIN_MS) / 1000)}`,
    '# This limits a reload, which waits for migrations and jobs, and has limits of its own.',
    'TimeoutStartSec=infinity',
    '# When the kernel kills one worker for its memory, the others go on.',
    'OOMPolicy=continue',
    'TasksMax=infinity',
    '',
    '[Install]',
    `WantedBy=${isSystem ? 'multi-user' : 'default'}.target`,
  ].join('\n');
}

/** From the whole path, as many projects live in a folder named `app` or `current`. */
export function unitName(configFile: string): string {
  const project = configFile.replace(/(\/current)?\/supervisor\.yaml$|\.ya?ml$/, '');
  return ['tsup-ervisor', ...(project.slice(-200).match(/\w+/g) ?? [])].join('-');
}

/** A worker stops only after those that depend on it. Iterative, as a chain may be thousands long. */
export function longestStopMs(specs: readonly Pick<Spec, 'name' | 'dependsOn' | 'stopTimeoutMs'>[]): number {
  const nodes = new Map(specs.map((spec) => [spec.name, { spec, dependents: 0, beginsMs: 0 }]));
  const dependenciesOf = ({ dependsOn }: (typeof specs)[number]) => dependsOn.flatMap((name) => nodes.get(name) ?? []);
  for (const dependency of specs.flatMap(dependenciesOf)) dependency.dependents++;
  const free = [...nodes.values()].filter(({ dependents }) => dependents === 0);
  let longestMs = 0;
  for (const { spec, beginsMs } of free) {
    const endsMs = beginsMs + (spec.stopTimeoutMs ?? Infinity);
    longestMs = Math.max(longestMs, endsMs);
    for (const dependency of dependenciesOf(spec)) {
      dependency.beginsMs = Math.max(dependency.beginsMs, endsMs);
      if (--dependency.dependents === 0) free.push(dependency);
    }
  }
  return longestMs;
}

function execLine(words: readonly string[]): string {
  // systemd refuses these in the program's path, though not in an argument.
  const viaEnv = /["'\\$\p{Cc}]/u.test(words[0] ?? '') ? ['/usr/bin/env'] : [];
  return [...viaEnv, ...words].map((word) => quote(word.replaceAll('$', () => '$$'))).join(' ');
}

function quote(word: string): string {
  if (/^[\w@+:,./=-]+$/.test(word)) return word;
  const escaped = word
    .replace(/["\\]/g, '\\$&')
    .replace(/\p{Cc}/gu, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return `"${escaped.replaceAll('%', '%%')}"`;
}
