import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Summary } from '../web/api.ts';
import { moment, sentence, setClock } from './format.ts';
import { ActionsProvider } from './parts/actions.tsx';
import { Empty, Notice } from './parts/layout.tsx';
import { Sidebar } from './parts/sidebar.tsx';
import { useLive } from './requests.ts';
import { hrefOf, type Route, useRoute } from './route.ts';
import { Job, Jobs } from './screens/jobs.tsx';
import { Events, Overview } from './screens/overview.tsx';
import { Hosts, Projects } from './screens/places.tsx';
import { Queue, Queues } from './screens/queues.tsx';
import type { ScreenProps } from './screens/screen.ts';
import { Worker } from './screens/worker.tsx';

type Screen = (props: ScreenProps) => JSX.Element;

/** The list, and the screen for one name in it. */
const SCREENS = new Map<string, readonly [Screen, Screen?]>([
  ['', [Overview]],
  ['workers', [Overview, Worker]],
  ['jobs', [Jobs, Job]],
  ['queues', [Queues, Queue]],
  ['events', [Events]],
  ['projects', [Projects]],
  ['hosts', [Hosts]],
]);

export function App(): JSX.Element {
  const route = useRoute();
  return (
    <ActionsProvider>
      <Project key={route.query.project} route={route} />
    </ActionsProvider>
  );
}

function Project({ route }: { route: Route }): JSX.Element {
  const { data, trouble } = useLive('summary');
  const main = useRef<HTMLElement>(null);
  const place = `${route.screen}/${route.name}`;
  const lastPlace = useRef(place);
  // As after a page load, the keyboard and a screen reader begin at the top of the new screen.
  useEffect(() => {
    if (lastPlace.current === place) return;
    lastPlace.current = place;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [place]);

  if (trouble?.status === 401)
    return (
      <Alone title="This page needs its link">
        Run <code>tsup-ervisor web --link</code> in the project’s folder, and open what it prints. Through a tunnel, put
        your own port in it.
      </Alone>
    );
  if (!data)
    return trouble ? (
      <Alone title="The project cannot be shown">
        {sentence(trouble.text)} <a href={hrefOf('projects', '', { project: '' })}>See all projects</a>
      </Alone>
    ) : (
      <p class="loading">Loading…</p>
    );

  if (!trouble) setClock(data.time_zone, data.now);
  const stale = trouble?.text ?? data.stale;
  const summary: Summary = stale ? { ...data, stale, tone: 'warn', headline: 'This is out of date' } : data;
  document.title = `${summary.tone === 'ok' ? '' : `${summary.headline} · `}${summary.project} · tsup-ervisor`;
  const [List, One] = SCREENS.get(route.screen) ?? [Missing];
  const Shown = (route.name && One) || List;
  return (
    <div class="app">
      <button type="button" class="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <Sidebar summary={summary} screen={route.screen} />
      <main ref={main} tabIndex={-1}>
        {stale && (
          <Notice tone="warn" isAlert>
            <b>{trouble ? `Out of date since ${moment(data.now)}.` : 'Out of date.'}</b>{' '}
            {sentence(stale.replace(/\.?$/, '.'))} This page recovers by itself.
          </Notice>
        )}
        {!stale && !summary.running && Shown !== Overview && (
          <Notice tone="bad" isAlert>
            {summary.notes.map(({ text }) => text).join(' ')}
          </Notice>
        )}
        <div class={stale ? 'stack stale' : 'stack'}>
          <Shown key={place} summary={summary} name={route.name} query={route.query} />
        </div>
      </main>
    </div>
  );
}

function Alone(props: Parameters<typeof Empty>[0]): JSX.Element {
  document.title = 'tsup-ervisor';
  return (
    <main class="alone card">
      <img src="icon.svg" alt="" width="40" height="40" />
      <Empty {...props} />
    </main>
  );
}

function Missing(): JSX.Element {
  return (
    <Empty title="There is no such page">
      <a href={hrefOf('')}>Go to the overview</a>
    </Empty>
  );
}
