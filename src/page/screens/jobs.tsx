import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { JobRow, Run, Tone } from '../../web/api.ts';
import { count, duration, hostNow, moment, NONE, relative } from '../format.ts';
import { ActionButton } from '../parts/actions.tsx';
import { Icon } from '../parts/icons.tsx';
import { Badge, Card, Empty, Figures, Heading, Loaded, Search } from '../parts/layout.tsx';
import { Lines, LiveLog } from '../parts/log.tsx';
import { type Column, Named, Table } from '../parts/table.tsx';
import { useLive } from '../requests.ts';
import { hrefOf } from '../route.ts';
import type { ScreenProps } from './screen.ts';

/** A run, or a slot that got none. */
interface Moment {
  readonly at: number;
  readonly tone: Tone;
  readonly text: string;
  readonly run?: Run;
}

const SIGNS: Readonly<Record<Tone, string>> = { ok: '', bad: '✕', warn: '!', off: '–', busy: '…' };

/** Newest first. */
function momentsOf({ runs, skips, uptime_ms }: JobRow, most: number): Moment[] {
  const all: Moment[] = [
    ...(uptime_ms === null
      ? []
      : [{ at: hostNow() - uptime_ms, tone: 'busy', text: `running for ${duration(uptime_ms)}` } as const]),
    ...runs.map((run) => ({ at: run.began_at, tone: run.tone, text: run.text, run })),
    ...skips.map(({ at, text }) => ({ at, tone: 'warn', text }) as const),
  ];
  return all.sort((a, b) => b.at - a.at).slice(0, most);
}

const lengthOf = (run?: Run): number => (run ? run.ended_at - run.began_at : 0);
const keyOf = ({ tone, at }: Moment): string => (tone === 'busy' ? tone : `${tone} ${at}`);

/** A bar a run, oldest on the left, as high as it was long. The list of runs has the same for the keyboard. */
function Timeline({ job, most }: { job: JobRow; most: number }): JSX.Element {
  const moments = momentsOf(job, most).reverse();
  const longestMs = Math.max(1, ...moments.map(({ run }) => lengthOf(run)));
  const failed = moments.filter(({ tone }) => tone === 'bad').length;
  return (
    <div class="timeline" role="img" aria-label={`${moments.length} recent runs and skips, of which ${failed} failed`}>
      {moments.map((one) => (
        <a
          key={keyOf(one)}
          class={one.tone}
          tabIndex={-1}
          title={`${moment(one.at)} ${one.text}`}
          href={hrefOf('jobs', job.name, { run: one.run?.ended_at })}
        >
          {SIGNS[one.tone]}
          <i style={{ height: `${8 + (lengthOf(one.run) / longestMs) * 52}%` }} />
        </a>
      ))}
    </div>
  );
}

const COLUMNS: readonly Column<JobRow>[] = [
  {
    title: 'Job',
    cell: ({ name, schedule, problem }) => (
      <Named name={name} href={hrefOf('jobs', name)} about={problem ?? schedule ?? 'no schedule'} />
    ),
  },
  { title: 'State', cell: ({ tone, state }) => <Badge tone={tone} state={state} /> },
  { title: 'Timeline', cell: (job) => (momentsOf(job, 1).length > 0 ? <Timeline job={job} most={20} /> : NONE) },
  {
    title: 'Last run',
    cell: ({ runs: [run] }) =>
      run ? (
        <div class="named">
          {relative(run.ended_at)}
          <small>{run.text}</small>
        </div>
      ) : (
        'never'
      ),
  },
  { title: 'Next run', isNumber: true, cell: ({ next_run }) => (next_run ? relative(next_run) : NONE) },
];

export function Jobs({ query: { search, page } }: ScreenProps): JSX.Element {
  const empty = search ? (
    <Empty title="No job has that in its name">Clear the filter to see all.</Empty>
  ) : (
    <Empty title="No jobs yet">
      Add a <code>command</code> and its <code>schedule</code> under <code>jobs:</code> in the config, and run{' '}
      <code>tsup-ervisor reload</code>.
    </Empty>
  );
  return (
    <>
      <Heading title="Jobs" about="Each bar is a run, as high as it was long. ✕ is a failure, and ! a skipped run." />
      <Card title="All jobs" tools={<Search label="Filter by name" value={search} />}>
        <Loaded live={useLive('jobs', { search, page })}>
          {(paged) => <Table columns={COLUMNS} paged={paged} empty={empty} keyOf={({ name }) => name} />}
        </Loaded>
      </Card>
    </>
  );
}

export function Job({ summary, name, query }: ScreenProps): JSX.Element {
  const common = { summary, subject: name };
  return (
    <Loaded live={useLive('job', { name })}>
      {(job) => {
        const { next_run, last_success, runs } = job;
        const lengths = runs.map(lengthOf).sort((a, b) => a - b);
        const shown = momentsOf(job, 60);
        const chosen = Number(query.run) || runs[0]?.ended_at;
        return (
          <>
            <Heading title={name} state={job} about={job.summary} back={['jobs', 'Jobs']}>
              <ActionButton
                {...common}
                verb="Run"
                label="Run now"
                request={{ action: 'run', name }}
                consequence="It runs once now, beside its schedule."
              />
              {job.state === 'paused' ? (
                <ActionButton
                  {...common}
                  verb="Resume"
                  request={{ action: 'resume', name }}
                  consequence="It follows its schedule again. Slots that fell in the pause are not run."
                />
              ) : (
                <ActionButton
                  {...common}
                  verb="Pause"
                  request={{ action: 'pause', name }}
                  consequence="No scheduled run begins until it is resumed. A run in progress finishes."
                />
              )}
              {job.pid !== null && (
                <ActionButton
                  {...common}
                  verb="Stop"
                  isHarsh
                  request={{ action: 'stop', name }}
                  consequence="The run in progress gets its stop signal now, and the job is paused."
                />
              )}
            </Heading>
            <Figures
              figures={[
                ['Next run', next_run ? relative(next_run) : NONE, job.schedule ?? 'no schedule'],
                [
                  'Last success',
                  last_success ? relative(last_success) : 'never',
                  last_success ? moment(last_success) : '',
                ],
                [
                  'Usual duration',
                  duration(lengths[lengths.length >> 1]),
                  lengths.length > 0 ? `longest ${duration(lengths.at(-1))}` : '',
                ],
                ['Failed', count(runs.filter(({ tone }) => tone === 'bad').length), `of the last ${runs.length}`],
                ['Skipped', count(job.skipped), job.last_skip ? `last at ${moment(job.last_skip.at)}` : ''],
              ]}
            />
            <Card title="Timeline" tools={shown.length > 0 && <small>since {moment(shown.at(-1)?.at ?? 0)}</small>}>
              {shown.length === 0 ? (
                <Empty title="It has not run yet">Wait for its next run, or run it now.</Empty>
              ) : (
                <div class="large">
                  <Timeline job={job} most={60} />
                </div>
              )}
            </Card>
            {shown.length > 0 && (
              <div class="runs">
                <Runs name={name} moments={momentsOf(job, 200)} chosen={chosen} />
                {chosen && <RunOutput name={name} endedAt={chosen} isPicked={query.run !== undefined} />}
              </div>
            )}
            <LiveLog name={name} search={query.search} />
          </>
        );
      }}
    </Loaded>
  );
}

function Runs({ name, moments, chosen }: { name: string; moments: Moment[]; chosen: number | undefined }): JSX.Element {
  return (
    <Card title="Runs">
      <div class="choices">
        {moments.map((one) => (
          <a
            key={keyOf(one)}
            href={one.run && hrefOf('jobs', name, { run: one.run.ended_at })}
            aria-current={one.run && one.run.ended_at === chosen ? 'true' : undefined}
          >
            <span class={one.tone}>
              <Icon name={one.tone} />
            </span>
            <span class="grows">{one.text}</span>
            <small>{moment(one.at)}</small>
          </a>
        ))}
      </div>
    </Card>
  );
}

function RunOutput({ name, endedAt, isPicked }: { name: string; endedAt: number; isPicked: boolean }): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (isPicked) box.current?.scrollIntoView({ block: 'nearest' });
  }, [isPicked, endedAt]);
  return (
    <div ref={box}>
      <Card title="Output of the run" tools={<small>ended at {moment(endedAt)}</small>}>
        <Loaded live={useLive('output', { name, ended_at: endedAt }, 10_000)}>
          {(log) => <Lines log={log} ifEmpty="This run printed nothing." />}
        </Loaded>
      </Card>
    </div>
  );
}
