import { fixture } from './project.ts';

/** So that a deploy does not take ten seconds. */
export const SHORT_TRIAL = { min_uptime: '100ms' };

/** See the fixture: it holds its job until the test lets it finish. */
export const holder = (settings = {}) => ({
  script: fixture('holder.cjs'),
  ready: { log: '^up$' },
  ...SHORT_TRIAL,
  ...settings,
});

/** Ends at the first signal. */
export const sleeper = (settings = {}) => ({
  command: 'sleep 1000',
  ready: { after: '50ms' },
  ...SHORT_TRIAL,
  ...settings,
});

/** What a holder has recorded, in order. */
export function eventsOf(project, label) {
  return project
    .lines('ledger')
    .filter((line) => line.startsWith(`${label} `))
    .map((line) => line.slice(label.length + 1));
}
