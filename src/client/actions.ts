import type { CallOptions } from '../control/call.ts';
import { describeExit } from '../core/describe-exit.ts';
import type { Outcome } from '../core/fleet/events.ts';
import type { Client } from './client.ts';

/** What a live view can do to one worker, instance or job. */
export interface Action {
  readonly verb: string;
  readonly doing: string;
  readonly done: string;
  perform(client: Client, name: string, options?: CallOptions): Promise<Outcome>;
}

const start: Action['perform'] = (client, name, options) => client.ask('start', { names: [name] }, options);
const restart: Action['perform'] = (client, name, options) => client.ask('restart', { names: [name] }, options);
const stop: Action['perform'] = async (client, name, options) => {
  const { unrecorded, ...outcome } = await client.ask('stop', { names: [name], force: false }, options);
  if (unrecorded === undefined) return outcome;
  const text = `its stop could not be recorded, so the watchdog may undo it: ${unrecorded}`;
  return { ...outcome, troubles: [...outcome.troubles, { label: name, text, output: [] }] };
};
const pause: Action['perform'] = (client, name, options) => client.insist('pauseJob', { name }, options);
const run: Action['perform'] = async (client, name, options) => {
  const exit = await client.ask('run', { name }, options);
  const hasSucceeded = exit.reason === 'exit' && !exit.failed;
  return { troubles: hasSucceeded ? [] : [{ label: name, text: describeExit(exit), output: [] }] };
};

export const ACTIONS = {
  restart: { verb: 'restart', doing: 'restarting', done: 'restarted', perform: restart },
  stop: { verb: 'stop', doing: 'stopping', done: 'stopped', perform: stop },
  start: { verb: 'start', doing: 'starting', done: 'started', perform: start },
  run: { verb: 'run', doing: 'running', done: 'ran', perform: run },
  pause: { verb: 'pause', doing: 'pausing', done: 'paused', perform: pause },
  resume: { verb: 'resume', doing: 'resuming', done: 'resumed', perform: start },
} as const satisfies Record<string, Action>;
