import { StringDecoder } from 'node:string_decoder';
import { type Context, createContext, runInContext } from 'node:vm';
import { loosened, requiredTexts } from '../../core/pattern.ts';
import { withoutEscapes } from '../../core/text.ts';
import { monotonicMs } from '../../os/clock.ts';
import { linearPattern } from '../../os/linear-pattern.ts';
import type { Stream } from './pipes.ts';

const MOST_UNFINISHED = 64 * 1024;
const MOST_WAITING = 1000;
const MOST_LINE_MS = 100;
/** Matching that has taken this long is followed by as long a pause. */
const SLICE_MS = 20;

export interface MatchListener {
  matched(): void;
  /** A line was passed over. */
  tookTooLong(): void;
}

/**
 * Looks for a pattern in a run's output. A backtracking search can take years on an ordinary line, so it uses V8's
 * linear engine. For what that lacks, it backtracks under a time limit, and only on lines that nearly match.
 */
export class LineMatcher {
  /** Of all matchers, so that many together cannot stall the supervisor either. */
  private static waiting: { matcher: LineMatcher; line: string }[] = [];
  private static pause: NodeJS.Timeout | undefined;
  private static context: Context | undefined;

  private readonly required: readonly string[];
  private readonly exact: RegExp | null;
  private readonly nearly: RegExp | null;
  private readonly streams = { stdout: newStream(), stderr: newStream() };

  constructor(
    private readonly pattern: string,
    private readonly listener: MatchListener,
  ) {
    this.required = requiredTexts(pattern);
    this.exact = linearPattern(pattern);
    this.nearly = this.exact ?? linearPattern(loosened(pattern));
  }

  /** An unfinished line counts as it is, since it may be a prompt, and again when more of it comes. */
  readonly take = (bytes: Buffer, stream: Stream): void => {
    const state = this.streams[stream];
    const text = state.unfinished + state.decoder.write(bytes);
    state.unfinished = text.slice(text.lastIndexOf('\n') + 1).slice(-MOST_UNFINISHED);
    for (const form of new Set([text, asSeen(text)])) {
      if (!this.mayMatch(form)) continue;
      if (this.exact) {
        this.listener.matched();
        return;
      }
      for (const line of form.split(/(?<=\n)/))
        if (this.mayMatch(line)) LineMatcher.waiting.push({ matcher: this, line });
      if (!LineMatcher.pause) LineMatcher.backtrack();
    }
  };

  close(): void {
    LineMatcher.waiting = LineMatcher.waiting.filter(({ matcher }) => matcher !== this);
  }

  private mayMatch(text: string): boolean {
    return this.required.some((part) => text.includes(part)) && (this.nearly?.test(text) ?? true);
  }

  private static backtrack(): void {
    const began = monotonicMs();
    LineMatcher.pause = undefined;
    LineMatcher.context ??= createContext();
    while (LineMatcher.waiting.length > 0 && monotonicMs() - began < SLICE_MS) {
      // Quick lines share one time limit, which costs a thread. The newest go first: being ready ends a start-up.
      const search = (): void => {
        for (let next = LineMatcher.waiting.pop(); next; next = LineMatcher.waiting.pop()) {
          current = next.matcher;
          if (new RegExp(current.pattern, 'm').test(next.line)) found.add(current);
          if (monotonicMs() - began >= SLICE_MS) return;
        }
      };
      let current: LineMatcher | undefined;
      const found = new Set<LineMatcher>();
      try {
        runInContext('search()', Object.assign(LineMatcher.context, { search }), { timeout: MOST_LINE_MS });
      } catch {
        current?.listener.tookTooLong();
      }
      for (const matcher of found) matcher.listener.matched();
    }
    const spentMs = monotonicMs() - began;
    if (spentMs < SLICE_MS) return;
    LineMatcher.waiting = LineMatcher.waiting.slice(-MOST_WAITING);
    LineMatcher.pause = setTimeout(LineMatcher.backtrack, spentMs);
  }
}

function newStream(): { decoder: StringDecoder; unfinished: string } {
  return { decoder: new StringDecoder(), unfinished: '' };
}

/** Without colours, a byte order mark, and spaces at the ends of lines. */
function asSeen(text: string): string {
  const lines = withoutEscapes(text).replaceAll('\ufeff', '').split('\n');
  return lines.map((line) => line.trimEnd()).join('\n');
}
