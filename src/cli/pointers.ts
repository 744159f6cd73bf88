/** Commands of PM2 and supervisorctl, and what to do here. */
const POINTERS: Readonly<Record<string, string>> = {
  'ls l ps jlist prettylist avail ping':
    'Use "status" for the workers of this project, or "list" for all your projects. Both take --json.',
  'describe desc info env': 'Use "show NAME".',
  pid: 'Use "status NAME", or "status --json".',
  'log tail maintail': 'Use "logs [NAME]", with -f to follow. "logs tsup-ervisor" has the supervisor\'s own events.',
  'monit imonit dash dashboard': 'Use "top" in a terminal, or "web" for a browser.',
  'delete del remove rm': 'Take it out of supervisor.yaml, and run "reload". "stop NAME" only stops it.',
  'kill shutdown': 'Use "stop", which lets workers finish and then ends the supervisor.',
  reread: 'Use "reload --dry-run".',
  update: 'Use "reload" to apply an edited config, or "restart --supervisor" after an upgrade.',
  'startOrRestart startOrReload startOrGracefulReload deploy': 'Use "apply".',
  'save dump': 'There is nothing to save: supervisor.yaml is the list. "watchdog --install" starts it after a reboot.',
  resurrect: 'Use "start -d".',
  startup: 'Use "watchdog --install" for cron, or "watchdog --systemd".',
  unstartup: 'Use "watchdog --remove".',
  'flush clear reloadLogs logrotate': 'Logs rotate by themselves, by log.max_size and log.keep.',
  sendSignal: 'Use "signal SIG NAME".',
  'ecosystem generate': 'Use "init", or "import FILE" for a file that you have.',
  'fg attach': 'Use "logs -f NAME" to see its output, or "exec NAME" to run it on this terminal.',
  version: 'Use --version.',
};

/** Their flags, by our command. */
const FLAG_POINTERS: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  start: {
    '--name -n -i --instances --interpreter --cwd --max-memory-restart --cron --cron-restart --no-autorestart --node-args':
      'Settings are in supervisor.yaml. To put a file there and run it, use "add NAME -- FILE".',
    '--no-daemon --nodaemon': 'Without -d and names, "start" stays in the foreground.',
    '--only': 'Use "start NAME".',
  },
  'start restart reload': {
    '--update-env --env':
      'Use "reload" for an edited config or env file, or "apply" to also take the variables of this shell.',
  },
  logs: {
    '--nostream': 'Leave it out: "logs" follows only with -f.',
    '--err --out': 'Both streams are in one log. "log: {stderr_file: …}" gives stderr a file of its own.',
  },
};

/** Each key is a list of words. */
function lookUp<Value>(table: Readonly<Record<string, Value>>, word = ''): Value[] {
  return Object.entries(table).flatMap(([keys, value]) => (keys.split(' ').includes(word) ? [value] : []));
}

/** Adds the way to do it here to a usage error that comes from another tool's habits. */
export function withPointer(error: string, [command]: readonly string[]): string {
  const [line = ''] = error.split('\n');
  if (line.includes("too many arguments for 'reload'"))
    return `${line}\n"reload" applies the whole config. To replace workers by name, use "restart NAME".\n`;
  const flag = /unknown option '([\w-]+)/.exec(line)?.[1];
  // A command of a command, such as "queue ls", is not one of theirs.
  const [pointer] = flag
    ? lookUp(FLAG_POINTERS, command).flatMap((flags) => lookUp(flags, flag))
    : lookUp(POINTERS, line.includes('unknown command') ? command : undefined);
  return pointer ? `${line}\n${pointer}\n` : error;
}
