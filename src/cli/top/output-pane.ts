import { isDiscarded, writersOf } from '../../client/log-writers.ts';
import type { Config } from '../../core/spec.ts';
import { textOf } from '../../logs/read/line.ts';
import { LogSet } from '../../logs/read/log-set.ts';
import { sourcesFor } from '../../logs/read/source.ts';
import { timeOf } from '../logs/output.ts';
import { paint } from '../print.ts';
import { plainLine } from './clip.ts';
import type { Row } from './rows.ts';
import type { Size } from './terminal.ts';

/** Keys must answer at once, even for a quiet instance whose siblings flood the file. */
const MOST_SEARCHED_BYTES = 4 * 2 ** 20;
/** Enough for wide characters and colour codes. */
const BYTES_A_COLUMN = 8;

interface Shown {
  readonly key: string;
  readonly config: Config;
  readonly logs: LogSet;
  lines: string[];
}

/** The last lines of one row's log. Those that would scroll away unseen are never read. */
export class OutputPane {
  private shown: Shown | undefined;
  private trouble = '';

  render(row: Row, config: Config, { width, height }: Size): string[] {
    const shown = this.open(row.label, config, `${row.label} ${width} ${height}`);
    const { logs } = shown;
    logs.refresh();
    logs.skipAllButBytes(MOST_SEARCHED_BYTES);
    logs.skipAllButLines(height);
    const added = [...logs.read()].map((line) => `${timeOf(line)} ${plainLine(textOf(line, width * BYTES_A_COLUMN))}`);
    shown.lines = [...shown.lines, ...added].slice(-height);
    if (shown.lines.length > 0) return shown.lines;
    const keepsNone = config.specs.some((spec) => spec.name === row.status.name && isDiscarded(spec));
    return [paint.dim(plainLine(this.trouble) || (keepsNone ? 'Its log is /dev/null.' : 'No recent output.'))];
  }

  private open(label: string, config: Config, key: string): Shown {
    if (this.shown?.key === key && this.shown.config === config) return this.shown;
    this.shown?.logs.close();
    this.trouble = '';
    const logs = new LogSet((message) => {
      this.trouble = message;
    });
    logs.include(sourcesFor(writersOf(config), [label]));
    this.shown = { key, config, logs, lines: [] };
    return this.shown;
  }
}
