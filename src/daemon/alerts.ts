import { hostname } from 'node:os';
import { dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { messageOf } from '../core/failure.ts';
import type { Alert } from '../core/fleet/events.ts';
import { hidePasswords } from '../core/secrets.ts';
import { webhookBody } from '../core/webhook.ts';
import type { Setup } from '../store/setup.ts';
import type { Errands } from './errands.ts';
import type { Journal } from './journal.ts';
import type { Processes } from './processes/processes.ts';
import { Webhook } from './webhook.ts';

/** When a thousand workers fail together, their commands queue rather than fork all at once. */
const MOST_AT_ONCE = 8;

/** Delivers events to the `on_event` hooks, in the background. */
export class Alerts {
  private readonly queued: (() => Promise<void>)[] = [];
  private readonly webhooks = new Map<string, Webhook>();
  private delivering = 0;

  constructor(
    private readonly processes: Processes,
    private readonly journal: Journal,
    private readonly errands: Errands,
    private readonly isExiting: () => boolean,
  ) {}

  get isRunningCommands(): boolean {
    return this.delivering > 0;
  }

  send({ config, env }: Setup, { event, name, summary, exit }: Omit<Alert, 'type'>): void {
    const at = new Date().toISOString();
    for (const [index, hook] of config.onEvent.entries()) {
      if (!hook.events.includes(event)) continue;
      const host = hostname();
      const text = hidePasswords(`${host}: ${summary}`);
      // Without `mrkdwn: false`, Slack formats the `*` and `_` in a worker's words.
      const body = { event, text, mrkdwn: false, name, at, host, config: config.file, exit };
      const failed = (cause: string): void =>
        this.journal.note(null, `on_event hook ${index + 1} failed for ${event}: ${cause}`);
      if ('url' in hook) {
        const webhook = this.webhooks.get(hook.url) ?? new Webhook(hook.url, this.errands, this.isExiting);
        this.webhooks.set(hook.url, webhook);
        webhook.add({ json: JSON.stringify(webhookBody(body, hook.format)), timeoutMs: hook.timeoutMs, failed });
        continue;
      }
      this.queued.push(async () => {
        const launch = {
          argv: hook.argv,
          cwd: dirname(config.file),
          env: { ...env },
          user: null,
          mark: this.errands.newMark(),
        };
        const input = `${JSON.stringify(body)}\n`;
        const trouble = await this.processes.runBriefly(launch, hook.timeoutMs, input).catch(messageOf);
        if (trouble !== null) failed(trouble);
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
}
