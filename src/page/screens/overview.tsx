import type { JSX } from 'preact';
import { plural } from '../../core/text.ts';
import type { Health, Summary, WorkerRow } from '../../web/api.ts';
import { count, NONE, percent, size } from '../format.ts';
import { Icon } from '../parts/icons.tsx';
import { Badge, Card, Empty, type Figure, Figures, Heading, Loaded, Notice, Output, Search } from '../parts/layout.tsx';
import { LiveLog } from '../parts/log.tsx';
import { type Column, Named, Table } from '../parts/table.tsx';
import { useLive } from '../requests.ts';
import { hrefOf } from '../route.ts';
import type { ScreenProps } from './screen.ts';

/** How its count is decided, where that is not a plain number in the config. */
export function describeScaling({ scaling }: WorkerRow): string {
  if (!scaling) return '';
  const { override, min, max, backlog } = scaling;
  if (override !== null) return `scaled to ${override} by hand`;
  return `scales ${min}–${max}${backlog === null ? '' : `, backlog ${count(backlog)}`}`;
}

function aboutWorker(row: WorkerRow): string {
  const { note, rolled_back, listen } = row;
  const listens = listen.length > 0 && `listens on ${listen.slice(0, 3).join(', ')}`;
  return [note, rolled_back && 'rolled back', describeScaling(row), listens].filter(Boolean).join(' · ');
}

function Memory({ memory_bytes: used, memory_limit_bytes: limit, near_limit }: WorkerRow): JSX.Element {
  return (
    <div class="memory">
      <span class={near_limit ? 'warn' : undefined}>
        {near_limit && <Icon name="warn" />} {size(used)}
        {limit !== null && <small> of {size(limit)}</small>}
      </span>
      {limit !== null && (
        <progress
          class={near_limit ? 'warn' : 'accent'}
          aria-label="Memory against its limit"
          max={limit}
          value={used ?? 0}
        />
      )}
    </div>
  );
}

const COLUMNS: readonly Column<WorkerRow>[] = [
  {
    title: 'Worker',
    cell: (row) => <Named name={row.name} href={hrefOf('workers', row.name)} about={aboutWorker(row)} />,
  },
  { title: 'State', cell: ({ tone, state }) => <Badge tone={tone} state={state} /> },
  {
    title: 'Instances',
    isNumber: true,
    cell: ({ running, instances, succeeded }) =>
      succeeded > 0 && succeeded === instances ? NONE : `${running} of ${instances - succeeded}`,
  },
  { title: 'Memory', isNumber: true, cell: (row) => <Memory {...row} /> },
  { title: 'CPU', isNumber: true, cell: ({ cpu_percent }) => percent(cpu_percent) },
  {
    title: 'Crashes',
    isNumber: true,
    cell: ({ crashes }) => (crashes ? <b class="warn">{count(crashes)}</b> : count(crashes)),
  },
];

export function Overview({ summary, query: { search, page } }: ScreenProps): JSX.Element {
  const workers = useLive('workers', { search, page });
  const empty = search ? (
    <Empty title="No worker has that in its name">Clear the filter to see all.</Empty>
  ) : (
    <Empty title="No workers yet">
      Add one with <code>tsup-ervisor add NAME -- COMMAND</code>.
    </Empty>
  );
  return (
    <>
      <Verdict {...summary} />
      {summary.running && summary.deploy && <Deploy {...summary.deploy} />}
      {summary.notes[0] && (
        <Notice tone={summary.notes[0].tone}>
          {summary.notes.map(({ text }) => (
            <p key={text}>{text}</p>
          ))}
        </Notice>
      )}
      <Figures figures={figuresOf(summary)} />
      <Card title="Workers" tools={<Search label="Filter by name" value={search} />}>
        <Loaded live={workers}>
          {(paged) => <Table columns={COLUMNS} paged={paged} empty={empty} keyOf={({ name }) => name} />}
        </Loaded>
      </Card>
    </>
  );
}

function figuresOf({ totals, running }: Summary): Figure[] {
  const measured = (text: string): string => (running ? text : NONE);
  const ofQueues: Figure[] = [
    ['Waiting', count(totals.waiting), `in ${plural(totals.queues, 'queue')}`],
    ['Failed', count(totals.failed_messages), 'messages'],
  ];
  return [
    ['Instances', `${count(totals.running)} of ${count(totals.instances)}`, 'running'],
    ['Memory', measured(size(totals.memory_bytes)), 'in all'],
    ['CPU', measured(percent(totals.cpu_percent)), 'of one core'],
    ...(totals.queues > 0 ? ofQueues : []),
  ];
}

function Verdict({ tone, headline, problems, failing, totals }: Summary): JSX.Element {
  const more = failing.worker + failing.job + failing.queue - problems.length;
  const counts = Object.entries({ worker: totals.workers, job: totals.jobs, queue: totals.queues });
  return (
    <section class="card" aria-label="Health">
      <div class="verdict">
        <span class={`emblem ${tone}`}>
          <Icon name={tone} />
        </span>
        <div>
          <h1>{headline}</h1>
          <p>
            {counts.flatMap(([noun, number]) => (number > 0 ? plural(number, noun) : [])).join(' · ')}
            {totals.failed_messages ? (
              <>
                {' · '}
                <a href={hrefOf('queues')}>{plural(totals.failed_messages, 'failed message')}</a>
              </>
            ) : null}
          </p>
        </div>
      </div>
      {problems.map(({ kind, name, cause, output }) => (
        <div key={name} class="entry problem">
          <a href={hrefOf(`${kind}s`, name)}>{name}</a>
          <div>
            <p>{cause}</p>
            <Output lines={output} />
          </div>
        </div>
      ))}
      {more > 0 && <p class="entry">And {count(more)} more, which come first in their lists.</p>}
    </section>
  );
}

const STEPS = {
  forward: { migrating: 'Migrate', rolling: 'Replace', on_trial: 'Trial' },
  back: { rolling_back: 'Rolling back', rolled_back: 'Rolled back' },
} as const;

function Deploy({ state, cause, in_progress }: NonNullable<Health['deploy']>): JSX.Element {
  const isBack = state in STEPS.back;
  const steps = Object.entries(isBack ? STEPS.back : STEPS.forward);
  const at = steps.findIndex(([key]) => key === state);
  const more = in_progress.length > 6 ? ` and ${in_progress.length - 6} more` : '';
  return (
    <Notice tone={isBack ? 'warn' : 'busy'}>
      <ol class="steps" aria-label="Deploy">
        {steps.map(([key, title], index) => (
          <li key={key} aria-current={index === at ? 'step' : undefined}>
            {index < at ? '✓' : index + 1} {title}
          </li>
        ))}
      </ol>
      {cause && <p>The deploy failed at {cause}</p>}
      {state === 'on_trial' && <p>The new processes must stay up for their min_uptime, or all goes back.</p>}
      {state !== 'rolled_back' && <p>{in_progress.slice(0, 6).join(', ') + more}</p>}
    </Notice>
  );
}

export function Events({ query }: ScreenProps): JSX.Element {
  return (
    <>
      <Heading title="Events" about="The supervisor’s own log: starts, exits, deploys and skipped runs." />
      <div class="tall">
        <LiveLog name="tsup-ervisor" search={query.search} />
      </div>
    </>
  );
}
