import type { Definition } from '../../core/definition.ts';
import { codeOf, Failure } from '../../core/failure.ts';
import { needsAddress } from '../../core/fleet/ports.ts';
import { allInstances, groupOf, hasRun } from '../../core/fleet/queries.ts';
import type { Fleet, Group, Instance } from '../../core/fleet/state.ts';
import { addressesOf, compete, listenersOf, overlap } from '../../core/listen.ts';
import { type Listener, mostInstances, type Spec } from '../../core/spec.ts';
import { copyDescriptor } from '../../os/channels.ts';
import { monotonicMs } from '../../os/clock.ts';
import type { Datagram } from '../../os/datagrams.ts';
import { close } from '../../os/libc.ts';
import { NotifySocket, notifyName } from './notify-socket.ts';
import { describeBindError, findSocketOwner, socketsAt } from './owners.ts';
import { Port } from './port.ts';

/** Descriptors by address, as one supervisor leaves them to the next. That of a notify socket begins with `@`. */
export type HeldSockets = Readonly<Record<string, number>>;

export interface PortsContext {
  fleet(): Fleet;
  /** The living processes of an instance's run. */
  pidsOf(instance: Instance): number[];
  markOf(pid: number): number | null;
  /** With `isUrgent`, the standby must have the new socket before any run does. */
  onChange(isUrgent: boolean): void;
  note(name: string, text: string): void;
}

/** One process of a server has said that it accepts no more. The others have this long to follow. */
const LEAVING_MS = 300;

/** The sockets that the supervisor holds for its workers: those of `listen`, and one for the notices of each run. */
export class Ports {
  private readonly ports = new Map<string, Port>();
  private readonly notifySockets = new Map<number, NotifySocket>();
  private readonly unclaimed = new Map<string, number>();

  constructor(
    private readonly context: PortsContext,
    inherited: HeldSockets,
  ) {
    for (const [address, fd] of Object.entries(inherited))
      if (address.startsWith('@')) this.unclaimed.set(address, fd);
      else this.ports.set(address, new Port(address, fd));
  }

  get held(): HeldSockets {
    return Object.fromEntries([
      ...this.unclaimed,
      ...[...this.ports].map(([address, { fd }]) => [address, fd]),
      ...[...this.notifySockets].map(([mark, { fd }]) => [`@${notifyName(mark)}`, fd]),
    ]);
  }

  /** The descriptors for a new run. Throws the cause if one cannot be bound. */
  open(spec: Spec, index: number): number[] {
    const listeners = listenersOf(spec, index);
    const missing = listeners.filter(({ address }) => !this.ports.get(address)?.isReachable);
    for (const listener of missing) {
      const port = this.bind(spec.name, listener);
      // The runs that have it may still accept what is queued there.
      const unreachable = this.ports.get(listener.address);
      if (unreachable) close(unreachable.fd);
      this.ports.set(listener.address, port);
    }
    if (missing.length > 0) this.context.onChange(true);
    return listeners.map(({ address, file }) => {
      const port = this.ports.get(address) as Port;
      port.setFile(file);
      port.listen();
      return port.fd;
    });
  }

  /** Before a deploy changes anything: throws if a worker that it is to start could not get its sockets. */
  assertFree(definitions: readonly Definition[]): void {
    for (const { spec } of definitions) {
      const group = groupOf(this.context.fleet(), spec.name);
      // The process that `exec` runs may have the port, and a deploy starts no instance in its place.
      if (group?.holds.length) continue;
      const count = (group?.enabled ?? spec.autostart) || group?.instances.some(hasRun) ? mostInstances(spec) : 0;
      const all = Array.from({ length: spec.listen.length > 0 ? count : 0 }, (_, index) => listenersOf(spec, index));
      for (const listener of new Map(all.flat().map((one) => [one.address, one])).values()) {
        if (this.ports.has(listener.address) || (group && this.isFreedFirst(group, spec, listener.address))) continue;
        try {
          this.bind(spec.name, listener).shut();
        } catch (error) {
          throw new Failure(`${spec.name} cannot listen: ${(error as Error).message}`);
        }
      }
    }
  }

  /** Shuts the sockets that no worker needs any more, so that connections are refused instead of left waiting. */
  closeUnused(): void {
    const fleet = this.context.fleet();
    const hasLeft = ({ mark }: Instance): boolean =>
      monotonicMs() - (this.notifySockets.get(mark ?? 0)?.leftAt ?? Number.POSITIVE_INFINITY) >= LEAVING_MS;
    for (const [address, port] of this.ports) {
      const needsIt = (group: Group | undefined): boolean => !!group && needsAddress(fleet, group, address, hasLeft);
      if (!port.users.some((name) => needsIt(groupOf(fleet, name))))
        port.users = fleet.groups.filter(needsIt).map(({ name }) => name);
      if (port.users.length > 0) continue;
      this.ports.delete(address);
      port.shut();
      this.context.onChange(false);
    }
  }

  /** After a run has ended, as it may have shut down a socket that the others still need. */
  private listenAgain(): void {
    for (const port of this.ports.values()) if (port.users.length > 0) port.listen();
  }

  /** Once the runs are adopted. From those that have outlived the standby too, the sockets are taken back if the kernel allows. */
  adopt(): void {
    for (const fd of this.unclaimed.values()) close(fd);
    this.unclaimed.clear();
    for (const instance of this.context.fleet().groups.flatMap(allInstances)) {
      const addresses =
        hasRun(instance) && instance.launched ? addressesOf(instance.launched.spec, instance.index) : [];
      for (const address of addresses.filter((one) => !this.ports.has(one))) {
        const owner = findSocketOwner(socketsAt(address, true), this.context.pidsOf(instance));
        const fd = owner && copyDescriptor(owner.pid, owner.fd);
        if (fd !== null) this.ports.set(address, new Port(address, fd));
        else if (owner) this.context.note(instance.name, describeLost(instance.name, address));
      }
    }
  }

  /** The sockets that a run was started with, as far as they are still held. */
  portsOf(spec: Spec, index: number): Port[] {
    return addressesOf(spec, index).flatMap((address) => this.ports.get(address) ?? []);
  }

  /** That of a run, which is opened if need be. */
  notifySocketOf(mark: number, { user }: Spec): NotifySocket {
    const known = this.notifySockets.get(mark);
    if (known) return known;
    const isFromRun = ({ pid, uid }: Datagram): boolean =>
      [0, process.geteuid?.(), user?.uid].includes(uid) || this.context.markOf(pid) === mark;
    const socket = new NotifySocket(mark, this.unclaimed.get(`@${notifyName(mark)}`), isFromRun);
    socket.listeners.add(() => socket.leftAt !== null && setTimeout(() => this.closeUnused(), LEAVING_MS + 1));
    this.unclaimed.delete(`@${notifyName(mark)}`);
    this.notifySockets.set(mark, socket);
    this.context.onChange(false);
    return socket;
  }

  endRun(mark: number): void {
    const socket = this.notifySockets.get(mark);
    if (!socket) return;
    socket.close();
    this.notifySockets.delete(mark);
    this.listenAgain();
  }

  /** The worker's present runs hold the address or one in its way, and the rollout stops them before it starts any. */
  private isFreedFirst(group: Group, spec: Spec, address: string): boolean {
    const rivals = allInstances(group).filter((one) => hasRun(one) && one.launched && compete(one.launched.spec, spec));
    const isOurs = [...this.ports.values()].some(
      (port) => overlap(port.address, address) && port.users.includes(group.name),
    );
    return isOurs || findSocketOwner(socketsAt(address, false), rivals.flatMap(this.context.pidsOf)) !== null;
  }

  private bind(name: string, listener: Listener): Port {
    try {
      return Port.bind(listener);
    } catch (error) {
      const { address } = listener;
      const group = groupOf(this.context.fleet(), name);
      const sharers = (group ? allInstances(group) : []).filter(({ launched }) => launched?.spec.listen.length);
      const isLost =
        codeOf(error) === 'EADDRINUSE' &&
        findSocketOwner(socketsAt(address, true), sharers.flatMap(this.context.pidsOf));
      throw new Error(isLost ? describeLost(name, address) : describeBindError(address, error));
    }
  }
}

function describeLost(name: string, address: string): string {
  return `${address} is held by processes that have outlived both a supervisor and its standby, and the kernel does not let it be taken back. They go on serving; to start new ones, stop ${name} and start it again`;
}
