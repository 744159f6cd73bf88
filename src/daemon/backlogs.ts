import { secretsOf } from '../core/check-secrets.ts';
import type { Definition } from '../core/definition.ts';
import { messageOf } from '../core/failure.ts';
import type { BacklogReading, Effect, Event } from '../core/fleet/events.ts';
import { parseCount } from '../core/scaling.ts';
import { hideSecrets } from '../core/secrets.ts';
import { forInstance } from '../core/spec.ts';
import type { Errands } from './errands.ts';
import type { Installation } from './installation.ts';
import type { Processes } from './processes/processes.ts';
import type { RedisAccess } from './redis.ts';

export interface BacklogsContext {
  readonly processes: Processes;
  readonly redis: RedisAccess;
  readonly errands: Errands;
  readonly installation: Installation;
}

const MOST_QUOTED = 100;

/** Reads the backlogs that workers consume by themselves. */
export class Backlogs {
  /** By worker. */
  private readonly readings = new Map<string, AbortController>();

  constructor(
    private readonly context: BacklogsContext,
    private readonly tell: (event: Event) => void,
  ) {}

  /** In place of one that is under way. */
  async read({ name, definition }: Extract<Effect, { type: 'readBacklog' }>): Promise<void> {
    const control = new AbortController();
    this.readings.get(name)?.abort();
    this.readings.set(name, control);
    const reading = await this.count(definition, control.signal).catch((error) => ({ error: messageOf(error) }));
    if (control.signal.aborted) return;
    this.readings.delete(name);
    this.tell({ type: 'backlog', name, definition, reading });
  }

  /** No command is left behind by a stop or an upgrade. */
  cancel(): void {
    for (const control of this.readings.values()) control.abort();
  }

  private async count(definition: Definition, signal: AbortSignal): Promise<BacklogReading> {
    const { processes, redis, errands, installation } = this.context;
    const { backlog, user, checkVariables } = definition.spec;
    if (!backlog) throw new Error('it has none');
    if ('lists' in backlog) return redis.use((link) => link.foreignLists.count(backlog.lists), backlog.redisUrl);

    const { cwd, env } = installation.invocation(definition, 0, checkVariables);
    const secrets = secretsOf(definition);
    let stdout = '';
    const onStdout = (text: string): void => {
      stdout = text;
    };
    const argv = backlog.argv.map((word) => forInstance(word, 0));
    const request = { argv, cwd, env, user, mark: errands.newMark(), secrets, onStdout };
    const running = processes.runBriefly(request, backlog.timeoutMs, '', signal);
    errands.add(running);
    const [error, waiting] = [await running, parseCount(stdout)];
    if (error !== null) return { error };
    if (waiting !== null) return { waiting, running: 0 };
    const printed = hideSecrets(stdout, env, secrets).trim().slice(0, MOST_QUOTED);
    return { error: `its command must print one number, but printed ${printed ? JSON.stringify(printed) : 'nothing'}` };
  }
}
