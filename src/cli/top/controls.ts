import type { Action } from '../../client/actions.ts';
import type { Client } from '../../client/client.ts';
import { monotonicMs } from '../../os/clock.ts';
import { paint } from '../print.ts';
import { truncate, widthOf } from '../render/table.ts';
import { ACTIONS, outcomeOf } from './actions.ts';
import { plainLine } from './clip.ts';
import type { Row, Selection } from './rows.ts';

const GOOD_NEWS_MS = 4000;

/** Handles keys, and renders the bottom line: hints, a question or a result. */
export class Controls {
  isOutputLarge = false;
  /** Remembers its row, since another may be under the cursor by the time of the answer. */
  private question: { action: Action; row: Row; instances: number } | null = null;
  private notice: { text: string; until: number } | null = null;

  constructor(
    private readonly client: Client,
    private readonly selection: Selection,
    private readonly onOutcome: () => void,
  ) {}

  press(key: string): void {
    const { question, selection } = this;
    this.question = null;
    this.notice = null;
    if (question) {
      const { action, row, instances } = question;
      if (key === 'y') void this.perform(action, row.label);
      if (key === 'a' && instances > 1) void this.perform(action, row.status.name);
      return;
    }
    if (key === 'q') process.exit();
    else if (key === 'up' || key === 'k') selection.moveTo(selection.index - 1);
    else if (key === 'down' || key === 'j') selection.moveTo(selection.index + 1);
    else if (key === 'pageup') selection.movePages(-1);
    else if (key === 'pagedown') selection.movePages(1);
    else if (key === 'home' || key === 'g') selection.moveTo(0);
    else if (key === 'end' || key === 'G') selection.moveTo(selection.rows.length);
    else if (key === 'o' || key === 'return') this.isOutputLarge = !this.isOutputLarge;
    else if (key === 'escape') this.isOutputLarge = false;
    else if (key !== 'f') this.ask(key);
    else if (!selection.moveToFailing()) this.tell('nothing is failing', GOOD_NEWS_MS);
  }

  render(width: number): string {
    const hint = (key: string, meaning: string): string => `${paint.bold(key)} ${paint.dim(meaning)}`;
    if (this.question) {
      const { action, row, instances } = this.question;
      const all = instances > 1 ? [hint('a', `all ${instances} instances`)] : [];
      const answers = [hint('y', 'yes'), ...all, hint('n', 'no')].join('  ');
      const label = truncate(row.label, Math.max(10, width - widthOf(`${action.verb} ?  ${answers}`)));
      return `${paint.yellow(`${action.verb} ${label}?`)}  ${answers}`;
    }
    if (this.notice && monotonicMs() < this.notice.until) return this.notice.text;
    return [
      hint('q', 'quit'),
      hint('↑↓', 'select'),
      ...[...ACTIONS[this.selection.row?.kind ?? 'worker']].map(([key, { verb }]) => hint(key, verb)),
      hint('f', 'failing'),
      hint('o', this.isOutputLarge ? 'table' : 'output'),
    ].join('  ');
  }

  private ask(key: string): void {
    const { row, rows } = this.selection;
    const action = row && ACTIONS[row.kind].get(key);
    if (!action) return;
    const siblings = rows.filter(({ status }) => status.name === row.status.name);
    this.question = { action, row, instances: new Set(siblings.map(({ label }) => label)).size };
  }

  /** A graceful stop may take minutes, so the view goes on meanwhile. A failure stays until the next key. */
  private async perform(action: Action, name: string): Promise<void> {
    this.tell(`${action.doing} ${name}…`);
    const { text, failed } = await outcomeOf(action, this.client, name);
    if (failed) this.tell(paint.red(plainLine(text)));
    else this.tell(paint.green(text), GOOD_NEWS_MS);
    this.onOutcome();
  }

  private tell(text: string, forMs = Number.POSITIVE_INFINITY): void {
    this.notice = { text, until: monotonicMs() + forMs };
  }
}
