import { hostname } from 'node:os';
import { dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { messageOf } from '../core/failure.ts';
import type { Alert } from '../core/fleet/events.ts';
import { hidePasswords } from '../core/secrets.ts';
import type { Config, Hook } from '../core/spec.ts';
import { webhookBody } from '../core/webhook.ts';
import type { Letter, Outbox } from '../store/outbox.ts';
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
    private readonly outbox: Outbox,
    private readonly isExiting: () => boolean,
  ) {}

  get isRunningCommands(): boolean {
    return this.delivering > 0;
  }

  /** Posts what the last supervisor could not deliver, unless its hook is gone. */
  resume({ onEvent }: Config): void {
    for (const letter of this.outbox.readLeft()) {
      const index = onEvent.findIndex((hook) => 'url' in hook && hook.url === letter.url);
      const hook = onEvent[index];
      if (hook) this.post(letter, hook, index);
      else this.outbox.remove(letter);
    }
  }

  send({ config, env }: Setup, { event, name, summary, exit }: Omit<Alert, 'type'>): void {
    const at = new Date().toISOString();
    for (const [index, hook] of config.onEvent.entries()) {
      if (!hook.events.includes(event)) continue;
      const host = hostname();
      const text = hidePasswords(`${host}: ${summary}`);
      // Without `mrkdwn: false`, Slack formats the `*` and `_` in a worker's words.
      const body = { event, text, mrkdwn: false, name, at, host, config: config.file, exit };
      if ('url' in hook) {
        const letter = { url: hook.url, event, json: JSON.stringify(webhookBody(body, hook.format)), atMs: Date.now() };
        this.outbox.add(letter);
        this.post(letter, hook, index);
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
        if (trouble !== null) this.noteFailure(index, event, trouble);
      });
      if (this.delivering < MOST_AT_ONCE) this.errands.add(this.deliverQueued());
    }
  }

  private post(letter: Letter, { timeoutMs }: Hook, index: number): void {
    const { url, event, json, atMs } = letter;
    const webhook = this.webhooks.get(url) ?? new Webhook(url, this.errands, this.isExiting);
    this.webhooks.set(url, webhook);
    webhook.add({
      json,
      timeoutMs,
      ageMs: Math.max(0, Date.now() - atMs),
      failed: (cause) => this.noteFailure(index, event, cause),
      ended: () => this.outbox.remove(letter),
    });
  }

  private noteFailure(index: number, event: string, cause: string): void {
    this.journal.note(null, `on_event hook ${index + 1} failed for ${event}: ${cause}`);
  }

  private async deliverQueued(): Promise<void> {
    this.delivering += 1;
    // The restart that follows a crash goes first.
    await nextTurn();
    for (let next = this.queued.shift(); next; next = this.queued.shift()) await next();
    this.delivering -= 1;
  }
}
