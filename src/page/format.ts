import { formatDuration, formatSize } from '../core/units.ts';

export const NONE = '–';

let clock = { zone: '', aheadMs: 0, format: new Intl.DateTimeFormat() };

/** All times are the host's, like those inside the causes that it words. */
export function setClock(zone: string, now: number): void {
  // Swedish writes dates as ISO 8601 does.
  const format =
    zone === clock.zone
      ? clock.format
      : new Intl.DateTimeFormat('sv', { timeZone: zone, dateStyle: 'short', timeStyle: 'medium' });
  clock = { zone, format, aheadMs: now - Date.now() };
}

export function hostNow(): number {
  return Date.now() + clock.aheadMs;
}

/** With the date, unless it is today. */
export function moment(at: number | string): string {
  const date = new Date(at);
  if (Number.isNaN(date.getTime())) return NONE;
  const text = clock.format.format(date);
  return text.startsWith(clock.format.format(hostNow()).slice(0, 10)) ? text.slice(11) : text;
}

export function relative(at: number | string): string {
  const aheadMs = new Date(at).getTime() - hostNow();
  const span = formatDuration(Math.max(1, Math.round(Math.abs(aheadMs) / 1000)) * 1000);
  return aheadMs > 0 ? `in ${span}` : `${span} ago`;
}

export type Format = (value: number | null | undefined) => string;

const orNone =
  (format: (value: number) => string): Format =>
  (value) =>
    typeof value === 'number' ? format(value) : NONE;

export const count = orNone((value) => value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 }));
export const percent = orNone((value) => `${count(value)}%`);
export const size = orNone(formatSize);
export const duration = orNone(formatDuration);

/** For a phrase of the CLI that stands alone. */
export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
