import type { JSX } from 'preact';
import type { Summary } from '../../web/api.ts';
import { hrefOf } from '../route.ts';
import { Icon, type IconName } from './icons.tsx';

export function Sidebar({ summary, screen }: { summary: Summary; screen: string }): JSX.Element {
  const { project, host, failing, tone, headline, time_zone, read_only } = summary;
  const current = screen === 'workers' ? '' : screen;
  const link = (to: string, icon: IconName, title: string, failingCount = 0): JSX.Element => (
    <a href={hrefOf(to)} aria-current={to === current ? 'page' : undefined}>
      <Icon name={icon} />
      {title}
      {failingCount > 0 && (
        <span class="count">
          {failingCount}
          <span class="unseen"> failing</span>
        </span>
      )}
    </a>
  );
  return (
    <aside>
      <div class="brand">
        <img src="icon.svg" alt="" width="34" height="34" />
        <div>
          <b>{project}</b>
          <small>{host}</small>
        </div>
      </div>
      <nav aria-label="Screens">
        {link('', 'overview', 'Overview', failing.worker)}
        {link('jobs', 'jobs', 'Jobs', failing.job)}
        {link('queues', 'queues', 'Queues', failing.queue)}
        {link('events', 'events', 'Events')}
        <hr />
        {link('projects', 'projects', 'Projects')}
        {link('hosts', 'hosts', 'Hosts')}
      </nav>
      <footer>
        <a class={`pulse ${tone}`} href={hrefOf('')} aria-live="polite">
          <Icon name={tone} />
          {headline}
        </a>
        <small>
          {read_only && 'Read-only · '}Times are in {time_zone}
        </small>
      </footer>
    </aside>
  );
}
