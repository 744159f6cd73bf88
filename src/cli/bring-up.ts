import { type Client, unlessItLeft } from '../client/client.ts';
import { activate, launchDetached } from '../client/launch.ts';
import { freshSetup } from '../client/setup.ts';
import { targetsIn } from '../config/targets.ts';
import type { Boot } from '../control/requests.ts';
import { Failure } from '../core/failure.ts';
import type { Environment } from '../core/spec.ts';
import { plural } from '../core/text.ts';
import { watchingAll } from '../core/watch.ts';
import { describeHolder, findHolder, rouse } from '../store/holder.ts';
import { assertNoOtherRelease } from '../store/location.ts';
import { warnAboutRedis } from './redis-warnings.ts';
import { renderStatus } from './render/status.ts';
import { StdoutScreen } from './screen.ts';

/** Started through another spelling of the config, a supervisor needs a moment to become findable. */
const FINDABLE_MS = 250;

export interface StartOptions {
  /** Only these are started. */
  readonly names?: readonly string[];
  /** How it shows output in the foreground. Without this it runs in the background. */
  readonly screen?: 'labelled' | 'raw' | undefined;
  readonly watchesAll?: boolean;
}

interface Found {
  /** `foreign`: it is another user's, or has another state directory. */
  readonly kind: 'running' | 'foreign' | 'started' | 'foreground';
  readonly text: string;
}

/** Starts a supervisor unless there is one. Undefined when another came in between, and it must be tried again. */
export async function bringUp(
  client: Client,
  waitedMs: number,
  { names = [], screen, watchesAll = false }: StartOptions = {},
): Promise<Found | undefined> {
  const { location } = client;
  const running = await client.ping();
  if (running?.role === 'stopping')
    throw new Failure(
      `the supervisor (pid ${running.pid}) is stopping. "tsup-ervisor stop" waits until it has finished.`,
    );
  if (running?.role === 'supervising') return { kind: 'running', text: `already running (pid ${running.pid})` };
  // Reading the kernel's list of locks takes as long as starting Node, so it waits until the lock proves busy.
  const holder = running || waitedMs === 0 ? null : findHolder(location);
  if (holder) rouse(holder);
  if (holder && (holder.isOurs || waitedMs < FINDABLE_MS)) return undefined;
  if (holder) return { kind: 'foreign', text: `already running (${describeHolder(holder)})` };

  const prepare = async (): Promise<Boot> => {
    assertNoOtherRelease(location);
    const setup = await freshSetup(location);
    targetsIn(setup.config, names);
    await warnAboutRedis(setup.config);
    return {
      mode: 'start',
      location,
      setup: watchesAll ? { ...setup, config: watchingAll(setup.config) } : setup,
      only: names,
    };
  };
  if (screen) {
    const boot = await prepare();
    if (running) await client.call('handover', {}).catch(unlessItLeft);
    return runInForeground(boot, screen === 'raw');
  }
  const launched = running
    ? (await activate(client, await prepare())) && { pid: running.pid, adopted: 0 }
    : await launchDetached(process.env as Environment, prepare);
  if (!launched) return undefined;
  const adopted = launched.adopted > 0 ? `, and adopted ${plural(launched.adopted, 'process')}` : '';
  return { kind: 'started', text: `started the supervisor (pid ${launched.pid})${adopted}` };
}

async function runInForeground(boot: Boot, isRaw: boolean): Promise<Found | undefined> {
  const screen = new StdoutScreen(boot.setup.config.specs, isRaw);
  const supervisor = await (await import('../entries/daemon.ts')).supervise(boot, screen);
  if (!supervisor) return undefined;
  // The table is to show the first pids.
  await new Promise(setImmediate);
  screen.open(`${renderStatus(await supervisor.status([]))}\n\n`);
  return { kind: 'foreground', text: '' };
}
