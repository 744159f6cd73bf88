import type { JSX } from 'preact';
import { shellWords } from '../../core/text.ts';
import type { Summary, WorkerView } from '../../web/api.ts';
import { count, duration, moment, NONE, percent, size } from '../format.ts';
import { ActionButton } from '../parts/actions.tsx';
import { Chart, RangeChoice, SIZE_TICKS } from '../parts/chart.tsx';
import { Icon } from '../parts/icons.tsx';
import { Badge, Card, Empty, Heading, Loaded, Notice, Output } from '../parts/layout.tsx';
import { LiveLog } from '../parts/log.tsx';
import { type Column, Named, Table } from '../parts/table.tsx';
import { useLive } from '../requests.ts';
import { hrefOf } from '../route.ts';
import { describeScaling } from './overview.tsx';
import type { ScreenProps } from './screen.ts';

const COLUMNS: readonly Column<WorkerView['processes']['rows'][number]>[] = [
  { title: 'Instance', cell: ({ name, instance, note }) => <Named name={`${name}.${instance}`} about={note} /> },
  { title: 'State', cell: ({ tone, state }) => <Badge tone={tone} state={state} /> },
  { title: 'Pid', isNumber: true, cell: ({ pid }) => pid ?? NONE },
  { title: 'Uptime', isNumber: true, cell: ({ uptime_ms }) => duration(uptime_ms) },
  { title: 'Memory', isNumber: true, cell: ({ memory_bytes }) => size(memory_bytes) },
  { title: 'CPU', isNumber: true, cell: ({ cpu_percent }) => percent(cpu_percent) },
  { title: 'Restarts', isNumber: true, cell: ({ restarts }) => count(restarts) },
  { title: 'Crashes', isNumber: true, cell: ({ crashes }) => count(crashes) },
];

export function Worker({ summary, name, query: { range, page, search } }: ScreenProps): JSX.Element {
  return (
    <Loaded live={useLive('worker', { name, range, page })}>
      {(worker) => {
        const { history, marks, scaling } = worker;
        const empty = (
          <Empty title="It has no instances">
            {scaling?.override === 0
              ? 'It was scaled to 0 by hand. Scale it up, or follow the config.'
              : 'One starts when there is a backlog.'}
          </Empty>
        );
        return (
          <>
            <Heading title={name} state={worker} about={worker.summary} back={['', 'Overview']}>
              <Actions summary={summary} worker={worker} />
            </Heading>
            {worker.rolled_back && (
              <Notice tone="warn">
                It runs its previous definition, as the last deploy failed. <a href={hrefOf('')}>See why</a>
              </Notice>
            )}
            <RangeChoice history={history} range={range} />
            <div class="charts">
              <Chart
                title={worker.instances > 1 ? 'Memory of the largest instance' : 'Memory'}
                {...{
                  history,
                  marks,
                  format: size,
                  least: 2 ** 20,
                  ticks: SIZE_TICKS,
                  limit: worker.memory_limit_bytes,
                }}
                lines={[{ title: 'Memory', column: 0, colour: 'accent' }]}
              />
              <Chart
                title={worker.instances > 1 ? 'CPU of all instances' : 'CPU'}
                {...{ history, marks, format: percent, least: 10 }}
                lines={[{ title: 'CPU', column: 1, colour: 'accent' }]}
              />
            </div>
            <Card title="Instances" tools={<small>{describeScaling(worker)}</small>}>
              <Table
                columns={COLUMNS}
                paged={worker.processes}
                empty={empty}
                keyOf={(row) => `${row.instance} ${row.pid}`}
              />
            </Card>
            <LiveLog name={name} search={search} />
            <Exits {...worker} />
            <Definition {...worker} />
          </>
        );
      }}
    </Loaded>
  );
}

function Actions({ summary, worker }: { summary: Summary; worker: WorkerView }): JSX.Element {
  const { name, instances, running, scaling } = worker;
  const common = { summary, subject: name };
  const ifOwn = (text: string): string =>
    summary.own_worker === name ? ` This worker is the dashboard itself: ${text}` : '';
  return (
    <>
      {running < instances && (
        <ActionButton
          {...common}
          verb="Start"
          request={{ action: 'start', name }}
          consequence="Its stopped and failed instances start, with what they depend on."
        />
      )}
      <ActionButton
        {...common}
        verb="Restart"
        request={{ action: 'restart', name }}
        consequence={`Half of its instances are replaced at a time. Each finishes its job first.${ifOwn('this page is away for a moment.')}`}
      />
      <ActionButton
        {...common}
        verb="Scale"
        request={{ action: 'scale', name, count: instances }}
        consequence={`The count holds through reloads and reboots, whatever the config says. A surplus finishes its jobs first.${ifOwn('it needs exactly one.')}`}
      />
      {scaling && scaling.override !== null && (
        <ActionButton
          {...common}
          label="Follow the config"
          verb="Scale"
          subject={`${name} by its config`}
          request={{ action: 'scale', name, count: null }}
          consequence="The count that was set by hand is dropped."
        />
      )}
      <ActionButton
        {...common}
        verb="Stop"
        isHarsh
        request={{ action: 'stop', name }}
        consequence={`Each instance finishes its job, and stays stopped until it is started.${ifOwn(`only "tsup-ervisor start ${name}" brings this page back.`)}`}
      />
    </>
  );
}

function Exits({ name, exits }: WorkerView): JSX.Element {
  return (
    <Card title="Recent exits">
      {exits.length === 0 && (
        <Empty title="No exit is recorded">When a process ends, its cause and last output appear here.</Empty>
      )}
      {exits.map(({ ended_at, instance, tone, text, remarks, output }) => (
        <details key={`${ended_at} ${instance}`} class="entry">
          <summary>
            <span class={tone}>
              <Icon name={tone} />
            </span>
            <span class="grows">{[text, ...remarks].join(' · ')}</span>
            <small>
              {name}.{instance} · {moment(ended_at)}
            </small>
          </summary>
          <Output lines={output.length > 0 ? output : ['It printed nothing.']} />
        </details>
      ))}
    </Card>
  );
}

function Definition({ details }: WorkerView): JSX.Element | null {
  if (!details) return null;
  const facts = {
    Command: shellWords(details.command),
    Folder: details.cwd,
    Release: details.release,
    User: details.user,
    'Listens on': details.listen.join(' '),
    'Depends on': details.depends_on.join(' '),
    Log: details.log_file,
    'Names of variables': details.variables.join(' '),
  };
  return (
    <Card title="Definition">
      <dl class="facts">
        {Object.entries(facts).map(
          ([title, text]) =>
            text && (
              <div key={title}>
                <dt>{title}</dt>
                <dd>{text}</dd>
              </div>
            ),
        )}
      </dl>
    </Card>
  );
}
