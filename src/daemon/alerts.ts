import { hostname } from 'node:os';
import { dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { messageOf } from '../core/failure.ts';
import type { Alert } from '../core/fleet/events.ts';
import { hidePasswords } from '../core/secrets.ts';
import type { Hook } from '../core/spec.ts';
import { newMark } from '../os/mark.ts';
import type { Setup } from '../store/setup.ts';
import type { Errands } from './errands.ts';
import { requestUrl } from './http.ts';
import type { Journal } from './journal.ts';
import type { Processes } from './processes/processes.ts';

/** When a thousand workers fail together, their alerts queue rather than fork all at once. */
const MOST_AT_ONCE = 8;

/** Delivers events to the `on_event` hooks, in the background. */
export class Alerts {
  private readonly queued: (() => Promise<void>)[] = [];
  private delivering = 0;

  constructor(
    private readonly processes: Processes,
    private readonly journal: Journal,
    private readonly errands: Errands,
  ) {}

  send(setup: Setup, { event, name, summary, exit }: Omit<Alert, 'type'>): void {
    const { config } = setup;
    for (const [index, hook] of config.onEvent.entries()) {
      if (!hook.events.includes(event)) continue;
      const host = hostname();
      const text = hidePasswords(`${host}: ${summary}`);
      const json = JSON.stringify({ event, text, name, at: new Date().toISOString(), host, config: config.file, exit });
      this.queued.push(async () => {
        const trouble = await this.deliver(setup, hook, json).catch(messageOf);
        if (trouble !== null) this.journal.note(null, `on_event hook ${index + 1} failed for ${event}: ${trouble}`);
      });
      if (this.delivering < MOST_AT_ONCE) this.errands.add(this.deliverQueued());
    }
  }

  private async deliverQueued(): Promise<void> {
    this.delivering += 1;
    // The restart that follows a crash goes first.
    await nextTurn();
    for (let next = this.queued.shift(); next; next = this.queued.shift()) await next();
    this.delivering -= 1;
  }

  private deliver({ config, env }: Setup, hook: Hook, json: string): Promise<string | null> {
    if ('url' in hook) return requestUrl(hook.url, hook.timeoutMs, json);
    const launch = { argv: hook.argv, cwd: dirname(config.file), env: { ...env }, user: null, mark: newMark() };
    return this.processes.runBriefly(launch, hook.timeoutMs, `${json}\n`);
  }
}
