import type { JSX } from 'preact';

const CIRCLE = 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18';

/** Each tone has a shape of its own, so that no state is told by colour alone. */
const PATHS = {
  ok: `${CIRCLE}M8 12.5l2.7 2.7L16 9.5`,
  busy: `${CIRCLE}M12 7.5V12l3 2`,
  warn: 'M12 3.5 2.5 20h19zM12 10v4.5M12 17.3v.1',
  bad: 'M8.3 3h7.4L21 8.3v7.4L15.7 21H8.3L3 15.7V8.3zM9 9l6 6M15 9l-6 6',
  off: `${CIRCLE}M8.5 12h7`,
  overview: 'M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z',
  jobs: 'M4 6h16v14H4zM4 10.5h16M8 3.5V7M16 3.5V7',
  queues: 'm12 3.5 9 4.5-9 4.5L3 8zM3 12.5l9 4.5 9-4.5M3 16.5l9 4.5 9-4.5',
  events: 'M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1',
  projects: 'M3 5h6.5l2 2.5H21V19H3z',
  hosts: 'M4 4h16v6.5H4zM4 13.5h16V20H4zM7.5 7.3h.1M7.5 16.8h.1',
} as const;

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
