import { codeOf, messageOf } from '../../core/failure.ts';
import type { Line } from './line.ts';
import { type LineStart, LogReader } from './log-reader.ts';
import { merge } from './merge.ts';
import type { Source } from './source.ts';

const CAUSES: Readonly<Record<string, string>> = {
  EACCES: 'permission denied',
  ENOTDIR: 'a part of the path is not a folder',
  EMFILE: 'too many open files; name fewer workers, or raise "ulimit -n"',
};

/** Several logs, read as one in time order. Trouble with one of them leaves the others alone. */
export class LogSet {
  private readonly readers = new Map<string, LogReader>();
  private readonly unreadable = new Set<string>();

  constructor(private readonly onTrouble: (message: string) => void) {}

  get paths(): string[] {
    return [...this.readers.keys()];
  }

  get isEmpty(): boolean {
    return this.withUnread().length === 0;
  }

  /** A source that is known keeps its position. A new one begins at `sinceMs`, or with all that it has. */
  include(sources: readonly Source[], sinceMs?: number): void {
    for (const source of sources) {
      const known = this.readers.get(source.path);
      known?.redefine(source);
      if (known) continue;
      const reader = new LogReader(source);
      this.readers.set(source.path, reader);
      this.refresh([source.path]);
      if (sinceMs !== undefined) reader.skipBefore(sinceMs);
    }
  }

  refresh(paths: Iterable<string> = this.readers.keys()): void {
    for (const path of paths) {
      try {
        if (this.readers.get(path)?.refresh().mayHaveGap)
          this.onTrouble(`${path} rotates faster than it is read here, so lines may be missing`);
        this.unreadable.delete(path);
      } catch (error) {
        if (!this.unreadable.has(path))
          this.onTrouble(`cannot read ${path}: ${CAUSES[codeOf(error) ?? ''] ?? messageOf(error)}`);
        this.unreadable.add(path);
      }
    }
  }

  /** Leaves only the last lines unread, without holding any in memory. True if there were more. */
  skipAllButLines(count: number): boolean {
    const readers = this.withUnread().reverse();
    const firsts = new Map<LogReader, LineStart>();
    let seen = 0;
    const sequences = readers.map((reader) => reader.lineStartsBackward());
    for (const place of merge(sequences, ({ timeMs }) => -timeMs)) {
      seen += 1;
      if (seen > count) break;
      firsts.set(place.reader, place);
    }
    for (const reader of readers) {
      const first = firsts.get(reader);
      if (first) reader.skipTo(first);
      else reader.skipAll();
    }
    return seen > count;
  }

  /** Leaves only the last bytes of each log unread, which bounds the search for a quiet instance's lines. */
  skipAllButBytes(mostBytes: number): void {
    for (const reader of this.readers.values()) reader.skipAllButBytes(mostBytes);
  }

  /** The lines that were unread at the last refresh. The caller must take them all. */
  read(): Iterable<Line> {
    const sequences = this.withUnread().map((reader) => reader.read());
    return merge(sequences, ({ timeMs }) => timeMs);
  }

  close(): void {
    for (const reader of this.readers.values()) reader.close();
  }

  private withUnread(): LogReader[] {
    return [...this.readers.values()].filter(({ hasUnread }) => hasUnread);
  }
}
