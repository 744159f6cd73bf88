import { isDiscarded, writersOf } from '../client/log-writers.ts';
import { messageOf } from '../core/failure.ts';
import { type Config, labelOf, SUPERVISOR_LABEL } from '../core/spec.ts';
import type { ExitRecord } from '../core/status.ts';
import { plainText } from '../core/text.ts';
import { compileGrep } from '../logs/read/grep.ts';
import { type Line, textOf } from '../logs/read/line.ts';
import { LogSet } from '../logs/read/log-set.ts';
import { sourcesFor } from '../logs/read/source.ts';
import type { Log, Mark } from './api.ts';
import { HttpError } from './guards.ts';
import { Marks } from './marks.ts';
import { runOf } from './rows.ts';

const MOST_LINES = 300;
const MOST_RUN_LINES = 2000;
const MOST_CHARACTERS = 2000;
/** The server answers nobody else while it reads. */
const MOST_SEARCHED_MB = 16;
const MOST_TAILS = 8;
/** A tail holds its files open, and with them the disk space of those that are rotated out. */
const IDLE_TAIL_MS = 10_000;
/** A line is stamped when the supervisor reads it, which may be just after the exit. */
const LATE_LINE_MS = 100;

interface Tail {
  readonly logs: LogSet;
  readonly timer: NodeJS.Timeout;
  readonly matches: ((text: string) => boolean) | undefined;
  lines: Log['lines'];
  trouble: string | null;
}

/** The logs of one config. A tail remembers its place, so asking again costs only what is new. */
export class Logs {
  private readonly tails = new Map<string, Tail>();
  private readonly journal = new LogSet(() => {});
  private readonly marks = new Marks();

  constructor(
    private readonly config: Config,
    private readonly hide: (text: string) => string,
  ) {
    this.journal.include(sourcesFor(writersOf(config), [SUPERVISOR_LABEL]));
  }

  marksOf(name: string): readonly Mark[] {
    this.journal.refresh();
    this.journal.skipAllButBytes(MOST_SEARCHED_MB * 2 ** 20);
    for (const line of this.journal.read()) this.marks.take(line.timeMs, textOf(line));
    return this.marks.of(name);
  }

  tail(name: string, search: string): Log {
    const key = `${name}\0${search}`;
    const tail = this.tails.get(key) ?? this.open(key, name, search);
    const { logs, matches } = tail;
    tail.timer.refresh();
    logs.refresh();
    logs.skipAllButBytes(MOST_SEARCHED_MB * 2 ** 20);
    logs.skipAllButLines(MOST_LINES);
    // Matched again as it is shown, or a search could spell out a hidden value.
    const added = [...logs.read()].map((line) => this.shown(line)).filter(({ text }) => matches?.(text) ?? true);
    tail.lines = [...tail.lines, ...added].slice(-MOST_LINES);
    const keepsNone = this.config.specs.some((spec) => spec.name === name && isDiscarded(spec));
    const reach = search
      ? `The search covers the last ${MOST_SEARCHED_MB} MB. For all: tsup-ervisor logs ${name} --grep PATTERN`
      : tail.lines.length === MOST_LINES
        ? `These are the last ${MOST_LINES} lines. For all: tsup-ervisor logs ${name}`
        : null;
    return {
      lines: tail.lines,
      note: keepsNone ? 'Its log is /dev/null, so no output is kept.' : (tail.trouble ?? reach),
    };
  }

  /** What one run has printed. `nextAt` is when the next run in its place began. */
  outputOf(name: string, exit: ExitRecord, nextAt: number): Log {
    const { began_at, ended_at } = runOf(exit);
    const label = labelOf(name, exit.instance);
    const lines: Log['lines'][number][] = [];
    const logs = new LogSet(() => {});
    try {
      const stamped = sourcesFor(writersOf(this.config), [label]).filter(({ stamps }) => stamps === 'all');
      logs.include(stamped, began_at - 1);
      for (const line of logs.read()) {
        if (line.timeMs > Math.min(ended_at + LATE_LINE_MS, nextAt - 1)) break;
        if (lines.push(this.shown(line)) > MOST_RUN_LINES) break;
      }
    } finally {
      logs.close();
    }
    const last = exit.output.map((text) => ({ at: null, label, text: plainText(text) }));
    if (lines.length === 0)
      return {
        lines: last,
        note: last.length > 0 ? 'The log does not have this run. These are its last lines.' : null,
      };
    if (lines.length <= MOST_RUN_LINES) return { lines, note: null };
    const note = `These are its first ${MOST_RUN_LINES} lines and its last. For all: tsup-ervisor logs ${name}`;
    return { lines: [...lines.slice(0, -1), { at: null, label, text: '…' }, ...last], note };
  }

  close(): void {
    this.journal.close();
    for (const key of this.tails.keys()) this.drop(key);
  }

  private open(key: string, name: string, search: string): Tail {
    const matches = search ? compileSearch(search) : undefined;
    const [oldest] = this.tails.keys();
    if (oldest && this.tails.size >= MOST_TAILS) this.drop(oldest);
    const logs = new LogSet((message) => {
      tail.trouble = message;
    });
    const timer = setTimeout(() => this.drop(key), IDLE_TAIL_MS);
    const tail: Tail = { logs, timer, matches, lines: [], trouble: null };
    logs.include(sourcesFor(writersOf(this.config), [name]).map((source) => ({ ...source, matches })));
    this.tails.set(key, tail);
    return tail;
  }

  private drop(key: string): void {
    const tail = this.tails.get(key);
    tail?.logs.close();
    clearTimeout(tail?.timer);
    this.tails.delete(key);
  }

  private shown(line: Line): Log['lines'][number] {
    // More is read than is shown, so that the cut cannot leave half of a secret.
    const text = this.hide(plainText(textOf(line, 4 * MOST_CHARACTERS)));
    const cut = text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;
    return structuredClone({ at: line.textAt > 0 ? line.timeMs : null, label: line.label, text: cut });
  }
}

function compileSearch(search: string): (text: string) => boolean {
  try {
    return compileGrep(search, true);
  } catch (error) {
    throw new HttpError(400, messageOf(error).replace('--grep', 'The search'));
  }
}
