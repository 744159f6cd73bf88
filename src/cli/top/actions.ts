import { type Action, ACTIONS as BY_VERB } from '../../client/actions.ts';
import type { Client } from '../../client/client.ts';
import { messageOf } from '../../core/failure.ts';
import type { Outcome } from '../../core/fleet/events.ts';
import type { Row } from './rows.ts';

const troubleIn = ({ troubles: [first] }: Outcome): string | undefined => first && `${first.label}: ${first.text}`;

/** By key. */
export const ACTIONS: Readonly<Record<Row['kind'], ReadonlyMap<string, Action>>> = {
  worker: new Map(Object.entries({ r: BY_VERB.restart, x: BY_VERB.stop, s: BY_VERB.start })),
  job: new Map(Object.entries({ r: BY_VERB.run, x: BY_VERB.pause, s: BY_VERB.resume })),
};

export async function outcomeOf(
  action: Action,
  client: Client,
  name: string,
): Promise<{ text: string; failed: boolean }> {
  const trouble = await action.perform(client, name).then(troubleIn, messageOf);
  return { text: trouble ?? `${action.done} ${name}`, failed: trouble !== undefined };
}
