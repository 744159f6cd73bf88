const twoDigits = (value: number): string => String(value).padStart(2, '0');

/** In the host's time zone: `03:02:11`, with the date unless it is today. `Intl` would take longer than all of `status`. */
export function formatMoment(iso: string): string {
  const [at, now] = [new Date(iso), new Date()];
  const time = [at.getHours(), at.getMinutes(), at.getSeconds()].map(twoDigits).join(':');
  const dayOf = (date: Date): string =>
    [date.getFullYear(), date.getMonth() + 1, date.getDate()].map(twoDigits).join('-');
  return dayOf(at) === dayOf(now) ? time : `${dayOf(at)} ${time}`;
}
