import { snakeCase } from '../core/text.ts';

const ours = (key: string): string => `Did you mean "${key}"?`;

/** What to tell people who come from PM2, supervisord or Compose, and the keys that they are likely to type. */
const POINTERS: readonly (readonly [hint: string, keys: string])[] = [
  [ours('command'), 'cmd exec run entrypoint'],
  [ours('cwd'), 'directory dir working_dir'],
  [ours('env'), 'environment'],
  [ours('user'), 'uid'],
  [ours('instances'), 'numprocs replicas count scale'],
  [ours('interpreter'), 'exec_interpreter'],
  [ours('backoff'), 'restart_delay exp_backoff_restart_delay'],
  [ours('max_restarts'), 'startretries'],
  [ours('memory_limit'), 'max_memory_restart max_memory mem_limit memory'],
  [ours('stop_timeout'), 'stopwaitsecs kill_timeout stop_grace_period'],
  [ours('stop_signal'), 'stopsignal kill_signal shutdown_with_message'],
  [ours('ready'), 'startsecs wait_ready listen_timeout'],
  [ours('health'), 'healthcheck health_check'],
  [ours('schedule'), 'cron'],
  [ours('depends_on'), 'priority'],
  [ours('inherit_env'), 'filter_env'],
  [ours('stdin: open'), 'stdin_open'],
  [ours('listen'), 'port ports bind socket socket_owner socket_mode socket_backlog'],
  [`${ours('restart')} It is always, on-failure or never.`, 'autorestart'],
  [`${ours('restart: on-failure')} Only exit 0 counts as success.`, 'exitcodes stop_exit_codes'],
  [`${ours('listen')} With it, "instances" share a port, as in cluster mode.`, 'exec_mode'],
  [`${ours('interpreter')} Write it as in "interpreter: node --max-old-space-size=512".`, 'node_args interpreter_args'],
  [`${ours('interpreter: node --enable-source-maps')}`, 'source_map_support disable_source_map_support'],
  [`${ours('restart_at')} For a task that ends, use "schedule" under "jobs".`, 'cron_restart'],
  [`${ours('leave_children')} Without it, children are stopped too.`, 'treekill stopasgroup killasgroup'],
  [ours('log: {file: …}'), 'stdout_logfile out_file log_file logfile output out out_log'],
  [
    `${ours('log: {stderr_file: …}')} Without it, stderr goes with stdout.`,
    'stderr_logfile error_file error err err_file err_log redirect_stderr',
  ],
  [ours('log: {max_size: …}'), 'stdout_logfile_maxbytes stderr_logfile_maxbytes'],
  [ours('log: {keep: …}'), 'stdout_logfile_backups stderr_logfile_backups'],
  [`${ours('log: {timestamps: …}')} They are on by default.`, 'time log_date_format log_type'],
  [ours('log: {file: /dev/null}'), 'disable_logs'],
  ['Instances always share their log; see "log".', 'merge_logs combine_logs stdout_syslog stderr_syslog'],
  ['Use ${WORKER_INSTANCE} in "env" or "args".', 'instance_var increment_var numprocs_start'],
  ['The key above is the name, and instances are NAME.0, NAME.1 and so on.', 'name process_name append_env_to_name'],
  ['Name workers GROUP:NAME, and address them as "GROUP:*".', 'namespace group programs'],
  ['A process has the groups of its "user".', 'gid'],
  ['Put it in "command", as in "umask 002 && exec …".', 'umask'],
  ['"status --json" has the pids.', 'pid pid_file pidfile'],
  [ours('ignore'), 'ignore_watch'],
  ['A burst of saves gives one restart, 250 ms after its last file; remove it.', 'watch_delay'],
  ['Choose the files with "watch" and "ignore", as in watch: "*.php".', 'watch_options ext'],
  [
    'See "on_event" at the top level.',
    'events stdout_events_enabled stderr_events_enabled stdout_capture_maxbytes stderr_capture_maxbytes',
  ],
  [
    'Nothing here needs it; remove it.',
    'serverurl vizion pmx automation force kill_retry_time windows_hide post_update',
  ],
];

const HINTS = new Map(POINTERS.flatMap(([hint, keys]) => keys.split(' ').map((key) => [key, hint] as const)));

/** PM2 takes its keys in camelCase too. */
export function foreignKeyHint(key: string): string | undefined {
  const profile = /^env_(?!file)./.test(key)
    ? 'There are no profiles: use "env", or "env_file: .env.${STAGE}".'
    : undefined;
  return HINTS.get(snakeCase(key)) ?? profile;
}
