import { randomUUID } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { attempt, codeOf } from '../core/failure.ts';

/** Where this process's pid has its meaning: hosts and containers can share a name. Undefined without `/proc`. */
export const pidSpace: string | undefined = attempt(
  () => `${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()} ${readlinkSync('/proc/self/ns/pid')}`,
);

export interface ConsumerIdentity {
  readonly id: string;
  /** Consumers of version 0.1 give none. */
  readonly pidSpace?: string | undefined;
}

export function newConsumerId(): string {
  return `${hostname()}-${process.pid}-${randomUUID().slice(0, 8)}`;
}

/** The pid of a consumer that runs beside this process, else null. */
export function localPidOf(consumer: ConsumerIdentity): number | null {
  const [, host, pid] = /^(.*)-(\d+)-\w+$/.exec(consumer.id) ?? [];
  const isLocal = consumer.pidSpace === undefined ? host === hostname() : consumer.pidSpace === pidSpace;
  return isLocal && pid ? Number(pid) : null;
}

/** True only if its process is certain to have ended. */
export function hasExited(consumer: ConsumerIdentity): boolean {
  const pid = consumer.pidSpace === undefined ? null : localPidOf(consumer);
  try {
    return pid !== null && !process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'ESRCH';
  }
}
