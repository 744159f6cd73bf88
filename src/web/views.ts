import { hostname } from 'node:os';
import { basename } from 'node:path';
import { detailsOf } from '../client/details.ts';
import { noteOn } from '../client/notes.ts';
import { listProjects } from '../client/projects.ts';
import { remarksOn, summarize } from '../client/why.ts';
import { projectName } from '../core/paths.ts';
import { labelOf, SUPERVISOR_LABEL } from '../core/spec.ts';
import type { JobStatus, Status } from '../core/status.ts';
import { plainText } from '../core/text.ts';
import { queuesOf } from '../queue/store/keys.ts';
import type { LocationOptions } from '../store/location.ts';
import type { JobRow, Mark, QueueRow, Summary, Views } from './api.ts';
import { HttpError, unknown } from './guards.ts';
import { healthOf, totalsOf } from './health.ts';
import type { Monitor } from './monitor.ts';
import type { Query } from './requests.ts';
import { failingFirst, pageOf, queueState, runOf, stateOf, toneOfState, workerRow, worstFirst } from './rows.ts';
import { perMinute } from './samples.ts';

export interface Context {
  readonly monitor: Monitor;
  readonly query: Query;
  readonly options: LocationOptions;
  readonly own: Pick<Summary, 'read_only' | 'own_worker'>;
}

const PAGE_SIZE = 50;
const JOBS_A_PAGE = 20;
const MOST_EXITS = 10;
const MOST_MARKS = 200;
const TIME_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone ?? 'UTC';
/** Half a minute of the finest samples. */
const RATE_STEPS = 15;

/** A project is known by the name of its state directory. */
export const projectId = (stateDir: string): string => basename(stateDir);

export const VIEWS: { readonly [Name in keyof Views]: (context: Context) => Views[Name] | Promise<Views[Name]> } = {
  summary({ monitor, own }) {
    const { feed, parts, workers, staleness } = monitor;
    const [project, host] = [projectName(feed.status.config), hostname()];
    const others = monitor.sources.redis?.latestHosts().filter((one) => one.host !== host || one.project !== project);
    return {
      project,
      host,
      time_zone: TIME_ZONE,
      now: Date.now(),
      ...own,
      stale: staleness,
      ...healthOf(feed.status, parts, (name) => monitor.exitsOf(name), others),
      ...(staleness !== null && { tone: 'warn', headline: 'This is out of date' }),
      totals: totalsOf(feed.status, workers),
    };
  },

  workers: ({ monitor, query }) => pageOf(matching(monitor.workers, query), query.page, PAGE_SIZE),

  async worker({ monitor, query: { name, page, range } }) {
    const part = partOf(monitor, name, 'worker');
    const exits = monitor.exitsOf(name);
    const ends = exits.slice(0, MOST_MARKS).map((exit): Mark => {
      const { ended_at, text } = runOf(exit);
      return {
        at: ended_at,
        kind: exit.failed ? 'crash' : 'restart',
        text: `${labelOf(name, exit.instance)}: ${text}`,
      };
    });
    const processes = part.workers.map((worker) => ({
      ...worker,
      tone: stateOf(worker, part.running).tone,
      note: plainText(noteOn(worker)),
    }));
    return {
      ...workerRow(name, part),
      summary: summarize(name, part, exits),
      details: await cachedDetails(monitor, name),
      processes: pageOf(failingFirst(processes), page, 20),
      exits: exits
        .slice(0, MOST_EXITS)
        .map((exit) => ({ ...runOf(exit), remarks: remarksOn(exit), output: exit.output.map(plainText) })),
      history: monitor.historyOf('worker', name, range),
      marks: [...ends, ...monitor.sources.logs.marksOf(name)],
    };
  },

  jobs({ monitor, query }) {
    const { jobs, running } = monitor.feed.status;
    const all = failingFirst(matching(jobs, query).map((job) => ({ job, ...stateOf(job, running) })));
    const { rows, ...paging } = pageOf(all, query.page, JOBS_A_PAGE);
    return { rows: rows.map(({ job }) => jobRow(monitor, job, 30)), ...paging };
  },

  job: ({ monitor, query }) => jobRow(monitor, partOf(monitor, query.name, 'job').jobs[0] as JobStatus, 100),

  output({ monitor, query: { name, ended_at } }) {
    partOf(monitor, name, 'job');
    const exits = monitor.exitsOf(name);
    const index = exits.findIndex(({ at }) => Date.parse(at) === ended_at);
    const exit = exits[index];
    if (!exit) throw new HttpError(404, `The history of ${name} has no such run.`);
    const next = exits.slice(0, index).findLast(({ instance }) => instance === exit.instance);
    return monitor.sources.logs.outputOf(name, exit, next ? runOf(next).began_at : Number.POSITIVE_INFINITY);
  },

  log({ monitor, query: { name, search } }) {
    if (name !== SUPERVISOR_LABEL && !monitor.parts.has(name)) throw unknown('worker or job', name);
    return monitor.sources.logs.tail(name, search);
  },

  queues: ({ monitor, query }) => pageOf(failingFirst(queueRows(monitor)), query.page, PAGE_SIZE),

  queue({ monitor, query: { name, range } }) {
    const [row] = queueRows(monitor, name);
    if (!row) throw unknown('queue worker', name);
    const history = monitor.historyOf('queue', name, range);
    const [waiting = [], waitMs = [], ...totals] = history.columns;
    const rates = totals.map((counts) => perMinute(history.times, counts, range === '10m' ? 3 : 1));
    return { ...row, history: { ...history, columns: [waiting, waitMs, ...rates] } };
  },

  failed: ({ monitor, query: { name, worker, search, page } }) =>
    monitor.sources.redis?.failed(worker, name || undefined, search, page) ?? pageOf([], 1, 1),

  async projects({ options, query }) {
    const rows = (await listProjects(options)).map((project) => ({
      ...project,
      id: projectId(project.state_dir),
      tone: toneOfState(project.state),
    }));
    return pageOf(failingFirst(rows), query.page, PAGE_SIZE);
  },

  async hosts({ monitor, query }) {
    const hosts = await monitor.sources.redis?.hosts();
    const rows = hosts?.map((host) => ({ ...host, tone: toneOfState(host.state) }));
    return rows ? pageOf(worstFirst(rows), query.page, PAGE_SIZE) : null;
  },
};

function matching<Row extends { readonly name: string }>(rows: readonly Row[], { search }: Query): Row[] {
  return rows.filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()));
}

function partOf({ parts }: Monitor, name: string, kind: 'worker' | 'job'): Status {
  const part = parts.get(name);
  if (!part || part.jobs.length > 0 !== (kind === 'job')) throw unknown(kind, name);
  return part;
}

let lastDetails: { key: readonly unknown[]; details: Promise<Views['worker']['details']> } | undefined;

/** They come from the stored state of the whole fleet, which is too much to read twice a second. */
function cachedDetails({ client, feed }: Monitor, name: string): Promise<Views['worker']['details']> {
  const key = [name, feed.config, feed.status.deploy?.state];
  if (lastDetails?.key.every((part, index) => part === key[index])) return lastDetails.details;
  const details = detailsOf(client.location, [name]).then(
    (all) => all.get(name) ?? null,
    () => null,
  );
  lastDetails = { key, details };
  return details;
}

function jobRow(monitor: Monitor, job: JobStatus, most: number): JobRow {
  const [part, exits] = [partOf(monitor, job.name, 'job'), monitor.exitsOf(job.name)];
  const skips = monitor.sources.logs.marksOf(job.name).filter(({ kind }) => kind === 'skip');
  return {
    ...job,
    ...stateOf(job, part.running),
    summary: summarize(job.name, part, exits),
    runs: exits.slice(0, most).map(runOf),
    skips: skips.slice(0, most),
  };
}

function queueRows(monitor: Monitor, only?: string): QueueRow[] {
  return monitor.feed.config.specs.flatMap(({ name, queue }) => {
    if (!queue || name !== (only ?? name)) return [];
    const part = monitor.parts.get(name);
    const { times, columns } = monitor.historyOf('queue', name, '10m');
    return {
      worker: name,
      names: queuesOf(queue),
      ...queueState(part?.queues[0], part && workerRow(name, part)),
      status: part?.queues[0] ?? null,
      done_per_minute: perMinute(times, columns[2] ?? [], RATE_STEPS).at(-1) ?? null,
    };
  });
}
