import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { whyUnrunnable } from '../config/runnable.ts';
import type { RunPlan } from '../control/protocol.ts';
import { codeOf, Failure } from '../core/failure.ts';
import { listenersOf } from '../core/listen.ts';
import { serverPolicyOf } from '../core/server-settings.ts';
import type { Listener } from '../core/spec.ts';
import { become } from '../os/become.ts';
import { withMark } from '../os/mark.ts';
import { MARK_VARIABLE } from '../os/mark-variable.ts';
import { Installation } from './installation.ts';
import { type Launch, prepareLaunch } from './instances/launch.ts';
import { type Command, lendSockets } from './ports/lend.ts';
import { NotifySocket } from './ports/notify-socket.ts';
import { describeBindError } from './ports/owners.ts';
import { Port } from './ports/port.ts';

// What a spawn does, done by the process of `exec` to itself.

/** These keep the caller's values, as the program is on the caller's terminal. */
const CALLERS_VARIABLES = ['TERM', 'COLORTERM', MARK_VARIABLE];

export function becomeCommand(plan: RunPlan, argv: readonly string[]): never {
  const { definition } = plan;
  // The worker's own program may be what is missing.
  const spec = { ...definition.spec, runtime: null, addsTsx: false, scriptArg: null, queue: null, listen: [] };
  const { cwd, env } = launchOf({ ...plan, definition: { ...definition, spec } });
  return become({ argv, cwd, env, user: spec.user }, []);
}

/** So that no instance is stopped for a command that cannot start. */
export function assertRunnable(plan: RunPlan): void {
  const { definition, argv, cwd, env } = launchOf(plan);
  const cause = whyUnrunnable({ ...definition.spec, argv, cwd, scriptArg: null }, env.PATH);
  if (cause !== null) throw new Failure(cause, 127);
}

/** `mark` is the hold's, by which the supervisor finds all of its processes. */
export async function becomeWorker(plan: RunPlan, mark: number, tell: (note: string) => void): Promise<never> {
  const { definition, argv, cwd, env } = launchOf(plan);
  const { spec } = definition;
  const index = plan.instance ?? 0;
  const sockets: number[] = [];
  for (const listener of listenersOf(spec, index)) sockets.push(await openSocket(listener, tell));
  const run = (command: Command): never => withMark(mark, () => become({ ...command, cwd, user: spec.user }, sockets));
  const command = { argv, env: { ...env, [MARK_VARIABLE]: String(mark) } };
  const policy = serverPolicyOf(spec);
  if (!policy) return run(command);
  // No check will come, and nobody reads its notices.
  const notices = new NotifySocket(mark, undefined, () => false);
  const unchecked = { ...policy, isGated: false, checked: [] };
  return lendSockets({ spec, policy: unchecked, index, mark, sockets, notices, programDir: __dirname }, command, run);
}

function launchOf({ name, instance, definition, followLinks, umask }: RunPlan): Launch {
  const key = { name, index: instance ?? 0, serial: 0 };
  const launch = prepareLaunch({ key, definition, followLinks, args: [] }, new Installation());
  for (const variable of CALLERS_VARIABLES) {
    const value = process.env[variable];
    if (value !== undefined && !(variable in definition.spec.env)) launch.env[variable] = value;
  }
  process.umask(umask);
  return launch;
}

/** While other instances serve its address, it gets a port of its own, and no stranger's request stops at a breakpoint. */
async function openSocket(listener: Listener, tell: (note: string) => void): Promise<number> {
  let port: Port;
  try {
    port = Port.bind(listener);
    port.listen();
  } catch (error) {
    if (codeOf(error) !== 'EADDRINUSE') throw new Failure(describeBindError(listener.address, error));
    port = Port.bind({ address: `127.0.0.1:${await findFreePort()}`, file: null });
    port.listen();
    tell(`${listener.address} is in use, so this process listens on ${port.address}`);
  }
  return port.fd;
}

async function findFreePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
