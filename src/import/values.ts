import { parseSize } from '../core/units.ts';

/** In supervisord and PM2, a bare number is bytes. */
export const parseBytes = (text: string): number | undefined => parseSize(/^\d+$/.test(text) ? `${text}B` : text);

type Units = readonly (readonly [name: string, size: number])[];

const DURATIONS: Units = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
  ['ms', 1],
];
const SIZES: Units = [
  ['GB', 2 ** 30],
  ['MB', 2 ** 20],
  ['KB', 2 ** 10],
  ['B', 1],
];

/** Unlike `formatDuration` and `formatSize`, these never round: what they write is read back. */
export const exactDuration = (ms: number): string => (ms === 0 ? '0s' : inLargestUnit(Math.ceil(ms), DURATIONS));
export const exactSize = (bytes: number): string => inLargestUnit(Math.ceil(bytes), SIZES);

function inLargestUnit(amount: number, units: Units): string {
  const [name, size] = units.find((unit) => amount % unit[1] === 0) ?? ['', 1];
  return `${amount / size}${name}`;
}

export const NO_FILE = '/dev/null';
export const CONSOLE_NOTE = '"start" shows all output, labelled, and keeps it for "logs" too';

/** Containers name their own output as the log file. */
export function isConsole(path: string): boolean {
  return /^\/(?:dev\/(?:std|fd\/|console$|tty$)|proc\/)/.test(path);
}
