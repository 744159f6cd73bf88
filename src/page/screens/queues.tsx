import type { JSX } from 'preact';
import type { QueueCounts } from '../../core/status.ts';
import type { QueueRow } from '../../web/api.ts';
import { count, duration } from '../format.ts';
import { ActionButton } from '../parts/actions.tsx';
import { Chart, RangeChoice } from '../parts/chart.tsx';
import { FailedMessages } from '../parts/failed-messages.tsx';
import { Badge, Card, Empty, Figures, Heading, Loaded } from '../parts/layout.tsx';
import { type Column, Named, Table } from '../parts/table.tsx';
import { useLive } from '../requests.ts';
import { hrefOf, hrefWith } from '../route.ts';
import type { ScreenProps } from './screen.ts';

const countOf = ({ status }: QueueRow, key: keyof QueueCounts): string =>
  count(status && 'waiting' in status ? status[key] : null);
const waitOf = ({ status }: QueueRow): string => duration(status?.oldest_wait_ms || null);

const COLUMNS: readonly Column<QueueRow>[] = [
  {
    title: 'Queue',
    cell: ({ names, worker, note }) => (
      <Named name={names.join(', ')} href={hrefOf('queues', worker)} about={note || `worker ${worker}`} />
    ),
  },
  { title: 'State', cell: ({ tone, state }) => <Badge tone={tone} state={state} /> },
  { title: 'Waiting', isNumber: true, cell: (row) => countOf(row, 'waiting') },
  { title: 'Running', isNumber: true, cell: (row) => countOf(row, 'running') },
  { title: 'Delayed', isNumber: true, cell: (row) => countOf(row, 'delayed') },
  { title: 'Failed', isNumber: true, cell: (row) => countOf(row, 'failed') },
  { title: 'Oldest', isNumber: true, cell: waitOf },
  { title: 'Done a minute', isNumber: true, cell: ({ done_per_minute }) => count(done_per_minute) },
];

const WHOLE_TICKS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((step) => [step, 2 * step, 5 * step]);
const WAIT_TICKS = [0.5, 1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 43_200, 86_400, 864_000].map(
  (seconds) => seconds * 1000,
);

export function Queues({ summary, query }: ScreenProps): JSX.Element {
  const live = useLive('queues', { page: query.queues });
  const empty = (
    <Empty title="No queues yet">
      Set <code>redis:</code> in the config, give a worker a <code>queue:</code>, and run{' '}
      <code>tsup-ervisor reload</code>.
    </Empty>
  );
  return (
    <>
      <Heading title="Queues" about="The figures are those of all hosts." />
      <Card title="All queues">
        <Loaded live={live}>
          {(paged) => (
            <Table columns={COLUMNS} paged={paged} pageKey="queues" empty={empty} keyOf={({ worker }) => worker} />
          )}
        </Loaded>
      </Card>
      {Boolean(live.data?.rows.length) && <FailedMessages summary={summary} queue={null} query={query} />}
    </>
  );
}

export function Queue({ summary, name, query }: ScreenProps): JSX.Element {
  return (
    <Loaded live={useLive('queue', { name, range: query.range })}>
      {(queue) => {
        const { names, status, history } = queue;
        const chosen = names.find((one) => one === query.queue) ?? names[0] ?? '';
        const pausing = (one: string): JSX.Element[] => {
          const label = (verb: string): string => (names.length > 1 ? `${verb} ${one}` : verb);
          const common = { summary, subject: `the queue ${one}` };
          // Where it is not known whether it is paused, both are offered.
          const isPaused = status?.paused_queues?.includes(one);
          return [
            isPaused !== true && (
              <ActionButton
                key={`pause ${one}`}
                {...common}
                verb="Pause"
                label={label('Pause')}
                isHarsh
                request={{ action: 'pause_queue', name: one, worker: name }}
                consequence="No consumer on any host takes another message. Those that are running finish, and new ones wait."
              />
            ),
            isPaused !== false && (
              <ActionButton
                key={`resume ${one}`}
                {...common}
                verb="Resume"
                label={label('Resume')}
                request={{ action: 'resume_queue', name: one, worker: name }}
                consequence="Its consumers on all hosts take messages again."
              />
            ),
          ].filter((button) => button !== false);
        };
        return (
          <>
            <Heading title={names.join(', ')} state={queue} about={queue.note} back={['queues', 'Queues']}>
              <a class="button" href={hrefOf('workers', name)}>
                Its worker
              </a>
              {names.flatMap(pausing)}
            </Heading>
            <Figures
              figures={[
                ['Waiting', countOf(queue, 'waiting'), status?.oldest_wait_ms ? `the oldest for ${waitOf(queue)}` : ''],
                ['Running', countOf(queue, 'running')],
                ['Delayed', countOf(queue, 'delayed')],
                ['Failed', countOf(queue, 'failed'), 'in the failed list'],
                ['Done a minute', count(queue.done_per_minute), `${count(status?.done_total)} in all`],
              ]}
            />
            <RangeChoice history={history} range={query.range} />
            <div class="charts">
              <Chart
                title="Backlog"
                {...{ history, format: count, least: 4, ticks: WHOLE_TICKS }}
                lines={[{ title: 'Waiting', column: 0, colour: 'accent' }]}
              />
              <Chart
                title="Throughput"
                caption="messages a minute"
                {...{ history, format: count, least: 4, ticks: WHOLE_TICKS }}
                lines={[
                  { title: 'done', column: 2, colour: 'accent' },
                  { title: 'failed', column: 3, colour: 'bad' },
                ]}
              />
              <Chart
                title="Longest wait"
                {...{ history, format: duration, least: 1000, ticks: WAIT_TICKS }}
                lines={[{ title: 'Wait', column: 1, colour: 'accent' }]}
              />
            </div>
            {names.length > 1 && (
              <div class="ranges">
                <nav aria-label="Whose failed messages">
                  {names.map((one) => (
                    <a
                      key={one}
                      href={hrefWith({ queue: one, page: undefined })}
                      aria-current={one === chosen ? 'true' : undefined}
                    >
                      {one}
                    </a>
                  ))}
                </nav>
              </div>
            )}
            <FailedMessages key={chosen} summary={summary} queue={chosen} worker={name} query={query} />
          </>
        );
      }}
    </Loaded>
  );
}
