import { messageOf } from '../core/failure.ts';
import { assertSupervising } from '../core/fleet/commands.ts';
import type { Alert, Outcome } from '../core/fleet/events.ts';
import type { Setup } from '../store/setup.ts';
import type { ConfigSource, Proposal } from './config-source.ts';
import type { Journal } from './journal.ts';
import type { Machine } from './machine.ts';
import type { PortsOnDemand } from './ports/on-demand.ts';
import type { Saver } from './saver.ts';

export interface ReloaderContext {
  readonly machine: Machine;
  readonly journal: Journal;
  readonly source: ConfigSource;
  readonly ports: PortsOnDemand;
  readonly saver: Saver;
  readonly setup: Setup;
  claimResources(setup: Setup): Promise<void>;
  use(setup: Setup): void;
  alert(event: Alert['event'], summary: string): void;
}

/** Takes one reload at a time from the file to the machine. */
export class Reloader {
  private latest: Promise<unknown> = Promise.resolve();

  constructor(private readonly supervisor: ReloaderContext) {}

  /** Reads the config again and, if it is good, gives it to `deploy`. Throws, with nothing changed, on a bad config. */
  reload(
    caller: Pick<Setup, 'env' | 'umask'> | undefined,
    deploy: (proposal: Proposal) => Promise<Outcome>,
  ): Promise<Outcome> {
    const { supervisor } = this;
    const { machine, journal, source, saver } = supervisor;
    const begun = this.latest.then(async () => {
      const proposal = source.read(machine.fleet, supervisor.setup, caller);
      this.assertPortsFree(proposal);
      if (proposal.setup !== supervisor.setup) {
        await supervisor.claimResources(proposal.setup).catch(async (error) => {
          await supervisor.claimResources(supervisor.setup).catch(() => {});
          throw error;
        });
      }
      assertSupervising(machine.fleet);
      if (proposal.setup === supervisor.setup) return { outcome: deploy(proposal) };
      supervisor.use(proposal.setup);
      const outcome = deploy(proposal);
      // The top level of the config may have changed though no worker has.
      saver.save('now');
      return { outcome };
    });
    this.latest = begun.catch((error) => {
      if (machine.fleet.role.kind !== 'supervising') return;
      const summary = `reload failed: nothing was changed: ${messageOf(error)}`;
      journal.note(null, summary);
      supervisor.alert('reload_failed', summary);
    });
    return begun.then(({ outcome }) => outcome);
  }

  assertPortsFree({ definitions, plan }: Proposal): void {
    const touched = new Set(plan.flatMap(({ name, action }) => (action === 'untouched' ? [] : name)));
    const servers = definitions.filter(({ spec }) => spec.listen.length > 0 && touched.has(spec.name));
    if (servers.length > 0) this.supervisor.ports.load().assertFree(servers);
  }

  reloadUnattended(): void {
    const { machine } = this.supervisor;
    if (machine.fleet.role.kind !== 'supervising') return;
    this.reload(undefined, ({ definitions }) => machine.ask({ type: 'reload', definitions }).outcome).catch(() => {});
  }
}
