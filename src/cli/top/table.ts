import { isNearLimit, noteOn } from '../../client/notes.ts';
import { formatMoment } from '../../client/time.ts';
import { describeExit } from '../../core/describe-exit.ts';
import type { JobStatus } from '../../core/status.ts';
import { formatDuration } from '../../core/units.ts';
import { paint } from '../print.ts';
import { describeCrashes, describeMemory, paintState } from '../render/status.ts';
import { type Column, pad, truncate, widthOf } from '../render/table.ts';
import { plainLine } from './clip.ts';
import { type History, MOST_SAMPLES, peakOf, sparkline } from './history.ts';
import type { JobRow, Row, Selection, WorkerRow } from './rows.ts';

/** Widths are fixed, unlike those of `status`, so that nothing jumps as values change or the list scrolls. */
interface FixedColumn<Of> extends Column<Of> {
  readonly width: number;
}

const GAP = '  ';
const MEMORY_WIDTH = '1023MB/128MB'.length;
const CPU_WIDTH = '100%'.length;
/** Of a worker's line, without its label and sparklines. */
const FIXED_WIDTH = 52;
/** These columns are dropped below this much spare width, so that memory stays visible. */
const LEAST_ROOM: Readonly<Record<string, number>> = { UPTIME: 0, RESTARTS: -8, CRASHES: -18 };
const CRASHES: FixedColumn<WorkerRow> = {
  title: 'CRASHES',
  width: 7,
  side: 'right',
  cell: ({ status }) => describeCrashes(status),
};
const SHORTEST_SPARKLINE = 4;
/** What a wide terminal gives to the cause of a failure before the sparklines grow further. */
const NOTE_WIDTH = 40;
const USUAL_SPARKLINE = 12;

/** The lines that the whole list would take. */
export function tableHeight(rows: readonly Row[]): number {
  return rows.length + new Set(rows.map(({ kind }) => kind)).size;
}

export function renderRows(selection: Selection, history: History, width: number, height: number): string[] {
  const { rows, row: selected } = selection;
  const longest = rows.reduce((most, { label }) => Math.max(most, widthOf(label)), 'WORKER'.length);
  const labelWidth = Math.min(longest, Math.max(10, width - FIXED_WIDTH - 2 * (SHORTEST_SPARKLINE + 1)));
  const common: FixedColumn<Row>[] = [
    { title: 'STATE', width: 8, cell: ({ status }) => paintState(status) },
    {
      title: 'UPTIME',
      width: 6,
      side: 'right',
      cell: ({ status: { uptime_ms } }) => (uptime_ms === null ? '' : formatDuration(uptime_ms)),
    },
  ];
  const labelColumn = (title: string): FixedColumn<Row> => ({
    title,
    width: labelWidth,
    cell: (row) => (row === selected ? paint.inverse : String)(pad(shorten(row, labelWidth), labelWidth)),
  });
  const hasCrashes = rows.some((row) => row.kind === 'worker' && row.status.crashes);
  const room = width - FIXED_WIDTH - labelWidth - (hasCrashes ? CRASHES.width + GAP.length : 0);
  const fits = ({ title }: { title: string }): boolean => room >= (LEAST_ROOM[title] ?? room);
  const workers = [labelColumn('WORKER'), ...common, ...workerColumns(history, room, hasCrashes)].filter(fits);
  const jobs = [labelColumn('JOB'), ...common, ...jobColumns(rows)].filter(fits);

  const shown = selection.window(Math.max(1, height - (tableHeight(rows) - rows.length)));
  return shown.flatMap((row, index) => {
    const columns = row.kind === 'worker' ? workers : jobs;
    const cells = row.kind === 'worker' ? workers.map(({ cell }) => cell(row)) : jobs.map(({ cell }) => cell(row));
    const join = (texts: readonly string[]): string =>
      columns
        .map((column, at) => pad(texts[at] ?? '', column.width, column.side))
        .join(GAP)
        .trimEnd();
    const heading = shown[index - 1]?.kind === row.kind ? [] : [`  ${join(columns.map(({ title }) => title))}`];
    return [...heading.map((line) => paint.dim(line)), `${row === selected ? '>' : ' '} ${join(cells)}`];
  });
}

/** Cuts the name and keeps the instance number, which tells the rows apart. */
function shorten({ label, status: { name } }: Row, width: number): string {
  const instance = label.slice(name.length);
  return truncate(name, width - instance.length) + instance;
}

function workerColumns(history: History, room: number, hasCrashes: boolean): FixedColumn<WorkerRow>[] {
  const fitting = (columns: number): number => Math.floor(columns / 2) - 1;
  const wanted = Math.max(USUAL_SPARKLINE, Math.min(MOST_SAMPLES, fitting(room - NOTE_WIDTH)));
  const length = fitting(room) < SHORTEST_SPARKLINE ? 0 : Math.min(wanted, fitting(room));
  const [graphWidth, space] = length > 0 ? [length + 1, ' '] : [0, ''];
  const noteRoom = room - 2 * graphWidth >= NOTE_WIDTH / 4 ? room - 2 * graphWidth : 0;
  const cpuWidth = graphWidth + CPU_WIDTH;

  const note = ({ status }: WorkerRow): string => plainLine(noteOn(status));
  // A long note takes the place of the CPU and memory columns when those are empty.
  const isAllNote = (row: WorkerRow): boolean =>
    row.status.cpu_percent === null && row.status.memory_bytes === null && widthOf(note(row)) > noteRoom;
  const cpu = ({ label, status: { cpu_percent } }: WorkerRow): string => {
    const samples = history.get(label)?.cpu ?? [];
    const now = cpu_percent === null ? '' : `${Math.round(cpu_percent)}%`;
    return (
      paint.cyan(sparkline(samples, Math.max(100, peakOf(samples)), length)) + space + pad(now, CPU_WIDTH, 'right')
    );
  };
  const memory = ({ label, status }: WorkerRow): string => {
    const samples = history.get(label)?.memory ?? [];
    const { memory_bytes: used, memory_limit_bytes: limit } = status;
    const colour = limit === null ? paint.dim : isNearLimit(used ?? 0, limit) ? paint.yellow : paint.green;
    // Without a limit, steady use is drawn at half height: full bars would look like trouble.
    return colour(sparkline(samples, limit ?? 2 * peakOf(samples), length)) + space + describeMemory(status);
  };
  return [
    { title: 'RESTARTS', width: 8, side: 'right', cell: ({ status }) => String(status.restarts) },
    ...(hasCrashes ? [CRASHES] : []),
    {
      title: 'CPU',
      width: cpuWidth,
      side: 'right',
      cell: (row) => (isAllNote(row) ? pad(note(row), cpuWidth) : cpu(row)),
    },
    {
      title: `${' '.repeat(graphWidth)}MEMORY`,
      width: graphWidth + MEMORY_WIDTH,
      cell: (row) => (isAllNote(row) ? '' : memory(row)),
    },
    { title: '', width: 0, cell: (row) => (noteRoom > 0 && !isAllNote(row) ? note(row) : '') },
  ];
}

function jobColumns(rows: readonly Row[]): FixedColumn<JobRow>[] {
  const nextRun = ({ next_run }: JobStatus): string => (next_run === null ? '' : formatMoment(next_run));
  const width = rows.reduce((most, row) => Math.max(most, row.kind === 'job' ? nextRun(row.status).length : 0), 8);
  return [
    { title: 'NEXT RUN', width, cell: ({ status }) => nextRun(status) },
    {
      title: 'LAST RUN',
      width: 0,
      cell: ({ status: { last_run } }) =>
        last_run ? plainLine(`${formatMoment(last_run.at)}  ${describeExit(last_run)}`) : '',
    },
  ];
}
