import { Failure } from '../../core/failure.ts';
import { nonEmptyText } from '../options.ts';
import { printable } from '../printable.ts';
import { freeUnique } from '../store/unique.ts';
import type { Namespaces } from './namespaces.ts';
import { print } from './output.ts';

export async function free(namespaces: Namespaces, name: string, key: string): Promise<void> {
  const { store, queue } = namespaces.locate(name);
  const { outcome, id } = await freeUnique(store, queue, nonEmptyText('The unique key', key));
  const subject = printable(`The key "${key}" of ${queue}`);
  if (outcome === 'freed') return print(`${subject} is free again.`);
  if (outcome === 'unused') return print(`${subject} was not in use.`);
  const advice = outcome === 'waiting' ? ` To give it up: tsup-ervisor queue cancel ${printable(id)}` : '';
  throw new Failure(`${subject} is kept: its message ${printable(id)} is ${outcome}.${advice}`);
}
