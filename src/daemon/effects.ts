import { appendHistory } from '../store/history.ts';
import type { Setup } from '../store/setup.ts';
import type { Alerts } from './alerts.ts';
import type { Backlogs } from './backlogs.ts';
import type { Instances } from './instances/instances.ts';
import type { Journal } from './journal.ts';
import type { OuterEffect } from './machine.ts';
import type { RedisAccess } from './redis.ts';
import type { Saver } from './saver.ts';

export interface Parts {
  readonly stateDir: string;
  readonly setup: Setup;
  readonly saver: Saver;
  readonly instances: Instances;
  readonly redis: RedisAccess;
  readonly backlogs: Backlogs;
  readonly journal: Journal;
  readonly alerts: Alerts;
  finish(exitCode: number): void;
}

/** Gives each of the machine's effects to the part that carries it out. */
export function carryOut(parts: Parts, effect: OuterEffect): void {
  switch (effect.type) {
    case 'save':
      parts.saver.save(effect.when);
      break;
    case 'markStopped':
      parts.saver.markStopped(effect.stopped);
      break;
    case 'spawn':
      parts.instances.spawn(effect);
      break;
    case 'signal':
      parts.instances.signal(effect);
      break;
    case 'watch':
      parts.instances.watch(effect);
      break;
    case 'close':
      parts.instances.close(effect.key);
      break;
    case 'acquire':
    case 'renew':
    case 'release':
      parts.redis.lock(effect);
      break;
    case 'recordSuccess':
    case 'readSuccess':
      void parts.redis.shareSuccess(effect);
      break;
    case 'readQueue':
      void parts.redis.readQueue(effect);
      break;
    case 'readBacklog':
      void parts.backlogs.read(effect);
      break;
    case 'note':
      parts.journal.note(effect.name, effect.text);
      break;
    case 'alert':
      parts.alerts.send(parts.setup, effect);
      break;
    case 'record':
      appendHistory(parts.stateDir, effect.name, effect.exit);
      break;
    case 'exit':
      parts.finish(effect.exitCode);
      break;
  }
}
