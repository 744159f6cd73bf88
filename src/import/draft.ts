import type { Settings } from '../config/schema.ts';
import type { Environment } from '../core/spec.ts';
import type { Place } from './input.ts';
import type { Template } from './template.ts';

/** A `command` string is shell text. Every other string is a template. */
export type Value = Template | readonly Template[] | { readonly [key: string]: Template | undefined };
export type DraftSettings = { [Key in keyof Settings]?: Value | undefined };

/** Says what was left out or will behave differently. It begins with the original's key, if there is one. */
export type Note = (message: string) => void;

/** One worker or job on its way into the YAML. */
export interface Entry {
  readonly name: string;
  readonly section: 'workers' | 'jobs';
  readonly place: Place;
  readonly settings: DraftSettings;
  readonly notes: Iterable<string>;
  /** Entries that must be ready first. Not names, which are not final yet. */
  readonly after?: readonly Entry[];
}

export interface Draft {
  readonly entries: readonly Entry[];
  readonly notes: readonly string[];
  /** What references stand for now, where the original adds to our own environment. */
  readonly variables?: Environment;
}
