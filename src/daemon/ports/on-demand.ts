import { holdBundle } from '../../os/bundle.ts';
import type { HeldSockets, Ports, PortsContext } from './ports.ts';

export const loadPorts = holdBundle<typeof import('../../entries/ports.ts')>('ports.cjs');

/** Most configs have no `listen`, and do not pay for that code. */
export class PortsOnDemand {
  /** Undefined until a worker has needed a socket. */
  ifLoaded: Ports | undefined;

  constructor(
    private readonly context: PortsContext,
    inherited: HeldSockets,
  ) {
    if (Object.keys(inherited).length > 0) this.ifLoaded = new (loadPorts().Ports)(context, inherited);
  }

  get held(): HeldSockets {
    return this.ifLoaded?.held ?? {};
  }

  load(): Ports {
    this.ifLoaded ??= new (loadPorts().Ports)(this.context, {});
    return this.ifLoaded;
  }
}
