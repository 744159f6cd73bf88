import { formatMoment } from '../../client/time.ts';
import { paint } from '../print.ts';
import { pad, widthOf } from '../render/table.ts';
import { clip, plainLine } from './clip.ts';
import type { Controls } from './controls.ts';
import type { Feed } from './feed.ts';
import type { OutputPane } from './output-pane.ts';
import { summarizeAll, summarizeRow } from './summary.ts';
import { renderRows, tableHeight } from './table.ts';
import type { Size } from './terminal.ts';

/** Two headings and a row. */
const SHORTEST_TABLE = 3;
/** The output pane keeps this share of the height, however long the table. */
const OUTPUT_SHARE = 1 / 3;

/** From the top: a summary, the table, the selected row with its output, and the keys. */
export function renderFrame(feed: Feed, controls: Controls, output: OutputPane, { width, height }: Size): string[] {
  const { selection, history } = feed;
  const { status, staleness, config } = feed.source;
  const { row, rows, index } = selection;
  const bodyHeight = Math.max(0, height - 2);
  const tableRoom = Math.max(SHORTEST_TABLE, Math.floor(bodyHeight * (1 - OUTPUT_SHARE)));
  const tableLines = controls.isOutputLarge ? 0 : Math.min(tableHeight(rows), tableRoom);
  const outputLines = bodyHeight - tableLines - 1;

  const body = filled(tableLines > 0 ? renderRows(selection, history, width, tableLines) : [], tableLines);
  if (row) body.push(rule(summarizeRow(row, status), width));
  if (row && outputLines > 0) body.push(...output.render(row, config, { width, height: outputLines }));

  const summary = staleness === null ? summarizeAll(status) : paint.red(plainLine(staleness));
  const position = tableLines < tableHeight(rows) ? `${index + 1}/${rows.length}` : '';
  return [
    withCorner(summary, formatMoment(new Date().toISOString()), width),
    ...filled(body, bodyHeight),
    withCorner(controls.render(width), position, width),
  ];
}

function filled(lines: readonly string[], height: number): string[] {
  return Array.from({ length: height }, (_, index) => lines[index] ?? '');
}

function rule(title: string, width: number): string {
  const start = clip(`${paint.dim('─')} ${title} `, width);
  return start + paint.dim('─'.repeat(Math.max(0, width - widthOf(start))));
}

/** Right-aligns `corner` on the line, if both fit. */
function withCorner(line: string, corner: string, width: number): string {
  const room = width - corner.length;
  return corner !== '' && widthOf(line) < room ? pad(line, room) + paint.dim(corner) : line;
}
