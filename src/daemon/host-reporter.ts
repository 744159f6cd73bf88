import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { version } from '../../package.json';
import { digest } from '../config/source.ts';
import { attempt, messageOf } from '../core/failure.ts';
import { hasLostEssential, reportHost } from '../core/fleet/host-report.ts';
import type { Fleet } from '../core/fleet/state.ts';
import { HOST_REPORT_MS } from '../core/hosts.ts';
import { projectName } from '../core/paths.ts';
import type { Config } from '../core/spec.ts';
import { monotonicMs } from '../os/clock.ts';
import { isStoppedOnPurpose } from '../store/location.ts';
import type { Errands } from './errands.ts';
import type { Journal } from './journal.ts';
import type { RedisAccess } from './redis.ts';

export interface ReporterContext {
  readonly stateDir: string;
  readonly setup: { readonly config: Config };
  readonly machine: { readonly fleet: Fleet };
  readonly redis: RedisAccess;
  readonly journal: Journal;
  readonly errands: Errands;
}

/** Tells the config's Redis that this supervisor is alive, for `hosts`. Without a Redis it does nothing at all. */
export class HostReporter {
  private url: string | null = null;
  private timer: NodeJS.Timeout | undefined;
  private id: string | undefined;
  private hasComplained = false;

  constructor(private readonly supervisor: ReporterContext) {}

  /** For each config that is taken into use. On a Redis that it leaves, it must not turn up as lost. */
  configure({ redisUrl }: Config): void {
    const { redis, errands } = this.supervisor;
    if (redisUrl === this.url) return;
    if (this.url !== null) errands.add(redis.use((link) => link.hosts.forget(this.ownId()), this.url).catch(() => {}));
    this.url = redisUrl;
    clearTimeout(this.timer);
    if (redisUrl !== null) this.reportAfter(0);
  }

  /** In the background, SIGTERM is what a reboot sends, and a host that does not come back from that is lost. */
  signOff(): void {
    const { stateDir, journal, machine, errands, setup } = this.supervisor;
    clearTimeout(this.timer);
    const isMeant = (journal.screen !== null || isStoppedOnPurpose(stateDir)) && !hasLostEssential(machine.fleet);
    // One that was started only to carry out a stop signs off for the supervisor that had died.
    if (isMeant) this.url ??= setup.config.redisUrl;
    if (this.url !== null) errands.add(this.publish(isMeant ? 'stopped' : 'up'));
  }

  private reportAfter(delayMs: number): void {
    this.timer = setTimeout(() => {
      this.reportAfter(HOST_REPORT_MS);
      void this.publish('up');
    }, delayMs);
  }

  private async publish(state: 'up' | 'stopped'): Promise<void> {
    const { redis, machine, setup, journal } = this.supervisor;
    try {
      const about = { host: hostname(), project: projectName(setup.config.file), version };
      const report = { ...about, ...reportHost(machine.fleet, monotonicMs()) };
      await redis.use((link) => link.hosts.publish(this.ownId(), state, report), this.url);
      this.hasComplained = false;
    } catch (error) {
      if (!this.hasComplained) journal.note(null, `cannot report to "hosts": ${messageOf(error)}`);
      this.hasComplained = true;
    }
  }

  /** The same for each supervisor of this project on this host. Hosts may share a name. */
  private ownId(): string {
    const machineId = (): string => attempt(() => readFileSync('/etc/machine-id', 'utf8')) ?? '';
    this.id ??= digest(JSON.stringify([hostname(), machineId(), this.supervisor.stateDir]));
    return this.id;
  }
}
