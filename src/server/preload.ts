import { writeSync } from 'node:fs';
import { Server } from 'node:net';
import { isMainThread } from 'node:worker_threads';
import { FIRST_LISTEN_FD } from '../core/listen.ts';
import { NOTICES, SERVER_VARIABLE, type ServerSettings } from '../core/server-settings.ts';
import { Connections } from './connections.ts';
import { isInherited } from './inherited.ts';
import { SharedPorts } from './shared-ports.ts';
import { drainAtStop } from './stop.ts';

/** Runs first in every Node process of a worker, npm included. It does nothing until one asks for a shared socket. */
export function preload(): void {
  const given = process.env[SERVER_VARIABLE];
  if (!given || !isMainThread) return;
  const settings: ServerSettings = JSON.parse(given);
  if (!isInherited(settings.notify)) return;
  const notify = (notice: string): void => {
    // What a server starts does not need this file, and a deploy may delete it.
    if (notice === NOTICES.accepting)
      process.env.NODE_OPTIONS &&= process.env.NODE_OPTIONS.replace(/--require "[^"]*server-preload\.cjs" /, '');
    try {
      writeSync(settings.notify.fd, notice);
    } catch {
      // No supervisor is there. The next one sees for itself that connections are accepted.
    }
  };
  const [first] = settings.sockets;
  if (first && isInherited({ ...first, fd: FIRST_LISTEN_FD })) process.env.LISTEN_PID = String(process.pid);

  // Only Node's `listen` takes a path where it takes a port.
  if (first) process.env.PORT ??= first.address;

  const connections = new Connections();
  const ports = new SharedPorts(settings, connections, notify);
  // A process that was forked with a channel talks to its own parent.
  process.send ??= (message: unknown, ...rest: unknown[]): boolean => {
    if (message === 'ready') notify(NOTICES.ready);
    const callback = rest.at(-1);
    if (typeof callback === 'function') process.nextTick(callback, null);
    return true;
  };
  if (!first) return;

  const { listen } = Server.prototype;
  Server.prototype.listen = function (this: Server, ...args: unknown[]): Server {
    return ports.serve(this, args) ? this : Reflect.apply(listen, this, args);
  };
  drainAtStop(settings, ports, connections);
}
