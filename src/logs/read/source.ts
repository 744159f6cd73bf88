import { basename } from 'node:path';
import { type LogSpec, parseLabel } from '../../core/spec.ts';

/** A worker, a job or the supervisor. */
export interface Writer {
  readonly name: string;
  readonly log: Pick<LogSpec, 'file' | 'stderrFile' | 'timestamps'>;
}

/** One path with its rotated files, and which of its lines are wanted. */
export interface Source {
  readonly path: string;
  /** Of those who write here, how many put time and label on their lines. */
  readonly stamps: 'all' | 'some' | 'none';
  readonly writers: ReadonlySet<string>;
  /** Who a line without a stamp is from. Null if such lines are not wanted. */
  readonly bareLabel: string | null;
  wants(label: string): boolean;
  /** Given a line's own text. */
  readonly matches?: ((text: string) => boolean) | undefined;
}

/** The files that hold the lines of these names and instances; with none, of all. */
export function sourcesFor(writers: readonly Writer[], labels: readonly string[]): Source[] {
  const byPath = new Map<string, Writer[]>();
  for (const writer of writers) {
    for (const path of [writer.log.file, writer.log.stderrFile]) {
      if (path === null) continue;
      if (!byPath.has(path)) byPath.set(path, []);
      byPath.get(path)?.push(writer);
    }
  }
  const chosen = labels.map(parseLabel);
  const isChosen = (name: string, instance: number | null): boolean =>
    chosen.length === 0 ||
    chosen.some((one) => one.name === name && (one.instance === null || (instance ?? one.instance) === one.instance));
  const wants = (label: string): boolean => {
    const { name, instance } = parseLabel(label);
    return isChosen(name, instance);
  };

  return [...byPath].flatMap(([path, sharers]): Source[] => {
    if (!sharers.some(({ name }) => wants(name))) return [];
    const bare = sharers.filter(({ log }) => !log.timestamps);
    // Where all stamp their lines, one without a stamp is from before an edit, or from another program.
    const possibleAuthors = (bare.length > 0 ? bare : sharers).map(({ name }) => name);
    return [
      {
        path,
        stamps: bare.length === 0 ? 'all' : bare.length < sharers.length ? 'some' : 'none',
        writers: new Set(sharers.map(({ name }) => name)),
        bareLabel: possibleAuthors.some(wants)
          ? (possibleAuthors.length === 1 && possibleAuthors[0]) || basename(path)
          : null,
        wants,
      },
    ];
  });
}
