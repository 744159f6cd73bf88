import type { Client } from '../../client/client.ts';
import { describeExit } from '../../core/describe-exit.ts';
import { messageOf } from '../../core/failure.ts';
import type { Outcome } from '../../core/fleet/events.ts';
import type { Row } from './rows.ts';

export interface Action {
  readonly verb: string;
  readonly doing: string;
  readonly done: string;
  /** Resolves to what went wrong, if anything did. */
  perform(client: Client, name: string): Promise<string | undefined>;
}

const troubleIn = ({ troubles: [first] }: Outcome): string | undefined => first && `${first.label}: ${first.text}`;

const start: Action['perform'] = (client, name) => client.ask('start', { names: [name] }).then(troubleIn);
const stop: Action['perform'] = (client, name) => client.ask('stop', { names: [name], force: false }).then(troubleIn);
const restart: Action['perform'] = (client, name) => client.ask('restart', { names: [name] }).then(troubleIn);
const run: Action['perform'] = async (client, name) => {
  const exit = await client.ask('run', { name });
  return exit.failed ? `${name}: ${describeExit(exit)}` : undefined;
};

/** By key. */
export const ACTIONS: Readonly<Record<Row['kind'], ReadonlyMap<string, Action>>> = {
  worker: new Map([
    ['r', { verb: 'restart', doing: 'restarting', done: 'restarted', perform: restart }],
    ['x', { verb: 'stop', doing: 'stopping', done: 'stopped', perform: stop }],
    ['s', { verb: 'start', doing: 'starting', done: 'started', perform: start }],
  ]),
  job: new Map([
    ['r', { verb: 'run', doing: 'running', done: 'ran', perform: run }],
    ['x', { verb: 'pause', doing: 'pausing', done: 'paused', perform: stop }],
    ['s', { verb: 'resume', doing: 'resuming', done: 'resumed', perform: start }],
  ]),
};

export async function outcomeOf(
  action: Action,
  client: Client,
  name: string,
): Promise<{ text: string; failed: boolean }> {
  const trouble = await action.perform(client, name).catch(messageOf);
  return { text: trouble ?? `${action.done} ${name}`, failed: trouble !== undefined };
}
