/** A crontab line or an enabled unit that names the project. */
export interface Starter {
  readonly by: 'cron' | 'systemd';
  readonly fault:
    | { readonly kind: 'no cron' | 'no linger' }
    | { readonly kind: 'gone' | 'other state'; readonly path: string }
    | null;
}

/** The public JSON. With `container` and `foreground`, it is up to whatever started the supervisor. */
export interface AfterReboot {
  readonly by: Starter['by'] | 'container' | 'foreground' | 'nothing';
  readonly problem: string | null;
}

const NOTHING = 'Nothing would start this project after a reboot';

/** `runsIn` is null for a supervisor in the background of a host. */
export function afterReboot(starters: readonly Starter[], runsIn: 'container' | 'foreground' | null): AfterReboot {
  const working = starters.find(({ fault }) => !fault);
  // A line with another state directory would undo a `stop`, so it is reported even beside one that works.
  const astray = starters.find(({ fault }) => fault?.kind === 'other state');
  if (working) return { by: working.by, problem: astray ? problemOf(astray) : null };
  const broken = astray ?? starters[0];
  if (broken) return { by: 'nothing', problem: problemOf(broken) };
  if (runsIn) return { by: runsIn, problem: null };
  return { by: 'nothing', problem: `${NOTHING}. Run "tsup-ervisor watchdog --install", or see "watchdog --systemd".` };
}

function problemOf({ by, fault }: Starter): string | null {
  const again = `Run "tsup-ervisor watchdog ${by === 'cron' ? '--install' : '--systemd'}" again.`;
  const starter = by === 'cron' ? 'crontab line' : 'unit';
  switch (fault?.kind) {
    case 'no cron':
      return `${NOTHING}: it has a crontab line, but no cron daemon is running.`;
    case 'no linger':
      return `${NOTHING}: its unit waits for your login. Run "loginctl enable-linger".`;
    case 'gone':
      return `${NOTHING}: its ${starter} runs ${fault.path}, which is gone. ${again}`;
    case 'other state':
      return `The watchdog's ${starter} uses another state directory, ${fault.path}, so it may undo a stop or do nothing after a reboot. ${again}`;
    case undefined:
      return null;
  }
}
