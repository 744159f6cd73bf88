import * as v from 'valibot';
import { version } from '../../package.json';
import type { Definition } from '../core/definition.ts';
import type { Location } from '../store/location.ts';
import type { Setup } from '../store/setup.ts';

/** Why a supervisor is started. */
export type Boot = { readonly location: Location; readonly setup: Setup } & (
  | { readonly mode: 'start'; readonly only: readonly string[] }
  /** By the watchdog. `complaint` says why the file could not be used. */
  | { readonly mode: 'recover'; readonly complaint: string | null }
  /** After a handover. */
  | { readonly mode: 'resume' }
  /** For one `run` or `stop`. */
  | { readonly mode: 'attend' }
);

const names = v.pipe(v.array(v.string()), v.readonly());
/** The folder of the caller's bundles. New queue consumers start from there. */
const programDir = v.string();

/** A loaded config, which only the version that loaded it can be trusted to understand. */
function ofThisVersion<Value extends object>(): v.GenericSchema<unknown, { version: string; value: Value }> {
  return v.object({ version: v.literal(version), value: v.custom<Value>((value) => v.is(v.object({}), value)) });
}

/** An attendant takes the job from the caller's setup; a supervisor has its own. */
const run = v.object({
  name: v.string(),
  callerSetup: v.optional(ofThisVersion<Setup>()),
  stderrApart: v.optional(v.boolean()),
});

/** What each command takes. Keys that are not listed are dropped, so that a later client may send more. */
const REQUESTS = {
  ping: v.object({}),
  status: v.object({ names }),
  /** Tells of each change, and has no result. */
  subscribe: v.object({}),
  /** Without names it starts nothing, and only waits for what is wanted. */
  start: v.object({ names }),
  stop: v.object({ names, force: v.boolean() }),
  restart: v.object({ names }),
  /** A null count follows the config again. */
  scale: v.object({ name: v.string(), count: v.nullable(v.pipe(v.number(), v.safeInteger(), v.minValue(0))) }),
  pause: v.object({ isOn: v.boolean() }),
  /** Unlike `stop`, it leaves a run in progress alone. */
  pauseJob: v.object({ name: v.string() }),
  reload: v.object({ dryRun: v.boolean(), programDir }),
  apply: v.object({
    env: v.record(v.string(), v.string()),
    umask: v.number(),
    programDir,
    hasStarted: v.optional(v.boolean()),
  }),
  signal: v.object({ signal: v.pipe(v.string(), v.regex(/^SIG[A-Z\d]+$/)), names }),
  run,
  /** Not a key of `run`, which an older supervisor would drop, and then run the job without them. */
  runWith: v.object({ ...run.entries, args: names }),
  /** Stops one run of a job, by what `run` was told. */
  interrupt: v.object({ name: v.string(), serial: v.number(), force: v.boolean() }),
  plan: v.object({ name: v.string() }),
  /** Repeated until it is granted. `borrowed` is for an attendant. */
  hold: v.object({
    name: v.string(),
    instance: v.nullable(v.pipe(v.number(), v.safeInteger(), v.minValue(0))),
    holder: v.object({ pid: v.number(), startTime: v.number() }),
    isRepeat: v.boolean(),
    borrowed: v.optional(ofThisVersion<Definition>()),
  }),
  /** The supervisor exits and leaves its runs to the next. */
  handover: v.object({}),
  /** The supervisor turns into the version in `programDir`, which answers. */
  upgrade: v.object({ node: v.string(), programDir }),
  /** Turns an attendant into a full supervisor. */
  supervise: v.object({ boot: ofThisVersion<Boot>() }),
};

export type CommandName = keyof typeof REQUESTS;
export type RequestOf<Name extends CommandName> = v.InferOutput<(typeof REQUESTS)[Name]>;

const ENVELOPE = v.object({
  protocol: v.number(),
  command: v.string(),
  request: v.unknown(),
  pid: v.optional(v.number()),
});

export function parseEnvelope(line: string): v.InferOutput<typeof ENVELOPE> {
  return check(ENVELOPE, JSON.parse(line));
}

export function parseRequest<Name extends CommandName>(command: Name, request: unknown): RequestOf<Name> {
  return check(REQUESTS[command], request);
}

function check<Schema extends v.GenericSchema>(schema: Schema, input: unknown): v.InferOutput<Schema> {
  const result = v.safeParse(schema, input);
  if (result.success) return result.output;
  // Not the issue's message, which would repeat the value: it may be a secret.
  const [issue] = result.issues;
  throw new InvalidRequest(v.getDotPath(issue) ?? 'the request');
}

export class InvalidRequest extends Error {
  constructor(readonly path: string) {
    super(`the request is not valid: ${path} is missing or of the wrong type`);
  }
}
