/** What people who come from PM2, supervisord or Compose are likely to type, by our key. */
const FOREIGN_KEYS = {
  command: ['cmd', 'exec', 'run'],
  cwd: ['directory', 'dir', 'working_dir'],
  env: ['environment'],
  instances: ['numprocs', 'replicas', 'count'],
  restart: ['autorestart'],
  backoff: ['restart_delay', 'exp_backoff_restart_delay'],
  max_restarts: ['startretries'],
  memory_limit: ['max_memory_restart', 'max_memory', 'mem_limit', 'memory'],
  stop_timeout: ['stopwaitsecs', 'kill_timeout', 'stop_grace_period'],
  ready: ['startsecs', 'wait_ready'],
  health: ['healthcheck', 'health_check'],
  log: ['stdout_logfile', 'stderr_logfile', 'out_file', 'error_file', 'log_file'],
  schedule: ['cron'],
  listen: ['port', 'ports', 'bind', 'socket', 'exec_mode'],
};

export const FOREIGN_KEY_HINTS: Readonly<Record<string, string>> = Object.fromEntries(
  Object.entries(FOREIGN_KEYS).flatMap(([ours, theirs]) => theirs.map((key) => [key, `Did you mean "${ours}"?`])),
);
