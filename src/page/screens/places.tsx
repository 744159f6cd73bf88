import type { JSX } from 'preact';
import type { Views } from '../../web/api.ts';
import { count, duration, NONE } from '../format.ts';
import { Badge, Card, Empty, Heading, Loaded } from '../parts/layout.tsx';
import { type Column, Named, Table } from '../parts/table.tsx';
import { useLive } from '../requests.ts';
import { hrefOf } from '../route.ts';
import type { ScreenProps } from './screen.ts';

/** These ask every supervisor of the host, or read every report. */
const POLL_MS = 1000;

const PROJECT_COLUMNS: readonly Column<Views['projects']['rows'][number]>[] = [
  {
    title: 'Project',
    cell: ({ name, id, config }) => <Named name={name} href={hrefOf('', '', { project: id })} about={config} />,
  },
  { title: 'State', cell: ({ tone, state }) => <Badge tone={tone} state={state} /> },
  { title: 'Problem', cell: ({ problem }) => problem ?? NONE },
  {
    title: 'Instances',
    isNumber: true,
    cell: ({ workers }) => (workers ? `${workers.running} of ${workers.total}` : NONE),
  },
  { title: 'Jobs', isNumber: true, cell: ({ jobs }) => count(jobs) },
];

export function Projects({ summary, query: { page } }: ScreenProps): JSX.Element {
  const empty = (
    <Empty title="You have started no project on this host">
      Run <code>tsup-ervisor start -d</code> in a project’s folder.
    </Empty>
  );
  return (
    <>
      <Heading title="Projects" about="All that this user has started on this host. Choose one to open it here." />
      <Card title={`On ${summary.host}`}>
        <Loaded live={useLive('projects', { page }, POLL_MS)}>
          {(paged) => <Table columns={PROJECT_COLUMNS} paged={paged} empty={empty} keyOf={({ id }) => id} />}
        </Loaded>
      </Card>
    </>
  );
}

const HOST_COLUMNS: readonly Column<NonNullable<Views['hosts']>['rows'][number]>[] = [
  {
    title: 'Host',
    cell: ({ host, project, releases }) => <Named name={host} about={[project, ...releases].join(' · ')} />,
  },
  { title: 'State', cell: ({ tone, state }) => <Badge tone={tone} state={state} /> },
  {
    title: 'Failing',
    cell: ({ failing, failing_count }) => failing.join(', ') + (failing_count > failing.length ? ', …' : '') || NONE,
  },
  { title: 'Version', cell: ({ version }) => version },
  { title: 'Last seen', isNumber: true, cell: ({ silent_ms }) => `${duration(silent_ms)} ago` },
];

export function Hosts({ query: { page } }: ScreenProps): JSX.Element {
  const empty = (
    <Empty title="No supervisor has reported to this Redis">Each one that is running reports every 5 seconds.</Empty>
  );
  return (
    <>
      <Heading title="Hosts" about="The supervisors that report to this project’s Redis." />
      <Card title="All hosts">
        <Loaded live={useLive('hosts', { page }, POLL_MS)}>
          {(paged) =>
            paged ? (
              <Table columns={HOST_COLUMNS} paged={paged} empty={empty} keyOf={({ id }) => id} />
            ) : (
              <Empty title="This project has no Redis">
                Give each host’s config the same <code>redis:</code> and reload, to see them all here.
              </Empty>
            )
          }
        </Loaded>
      </Card>
    </>
  );
}
