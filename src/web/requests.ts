import * as v from 'valibot';
import type { ActionRequest } from './api.ts';
import { HttpError } from './guards.ts';

const text = v.optional(v.pipe(v.string(), v.maxLength(500)), '');
const whole = (least: number): v.GenericSchema<number> => v.pipe(v.number(), v.safeInteger(), v.minValue(least));
const spelled = (least: number): v.GenericSchema<string, number> =>
  v.pipe(v.string(), v.transform(Number), whole(least));

const QUERY = v.object({
  project: text,
  name: text,
  worker: text,
  search: text,
  page: v.optional(spelled(1), '1'),
  ended_at: v.optional(spelled(0), '0'),
  range: v.optional(v.picklist(['10m', '24h']), '10m'),
});

export type Query = v.InferOutput<typeof QUERY>;

const name = v.pipe(v.string(), v.nonEmpty());
const worker = v.optional(name);

// Strict: a misspelled or missing name must never mean all.
const ACTION: v.GenericSchema<unknown, ActionRequest> = v.variant('action', [
  v.strictObject({ action: v.picklist(['restart', 'stop', 'start', 'run', 'pause', 'resume']), name }),
  v.strictObject({ action: v.literal('scale'), name, count: v.nullable(whole(0)) }),
  v.strictObject({ action: v.picklist(['pause_queue', 'resume_queue']), name, worker }),
  v.strictObject({ action: v.picklist(['retry', 'delete']), key: name, worker }),
  v.strictObject({ action: v.picklist(['retry_all', 'delete_all']), name: v.nullable(name), worker }),
]);

export function parseQuery(parameters: URLSearchParams): Query {
  return check(QUERY, Object.fromEntries(parameters));
}

export function parseAction(body: string): ActionRequest {
  return check(v.pipe(v.string(), v.parseJson(), ACTION), body);
}

function check<Output>(schema: v.GenericSchema<unknown, Output>, input: unknown): Output {
  const result = v.safeParse(schema, input);
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw new HttpError(400, `${v.getDotPath(issue) ?? 'The body'} is not valid. ${issue.message}`);
}
