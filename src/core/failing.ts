import { describeExit } from './describe-exit.ts';
import { labelOf } from './spec.ts';
import type { QueueStatus, Status, Trouble } from './status.ts';

type Rows = Pick<Status, 'workers' | 'jobs' | 'queues' | 'scaling'>;

/** All that makes `status` exit 1, each with the name of its worker or job. */
export function troublesIn({ workers, jobs, queues, scaling = [] }: Rows): (Trouble & { readonly name: string })[] {
  const trouble = (name: string, text: string, label = name) => ({ name, label, text, output: [] });
  const ofInstances = workers
    .filter(({ failing }) => failing)
    .map(({ name, instance, problem, last_exit, state }) =>
      trouble(name, problem ?? (last_exit ? describeExit(last_exit) : state), labelOf(name, instance)),
    );
  const ofJobs = jobs
    .filter(({ failing }) => failing)
    .map(({ name, problem, last_run, state }) =>
      trouble(name, last_run?.failed ? `its last run failed: ${describeExit(last_run)}` : (problem ?? state)),
    );
  // Its instances may already show the same.
  const ofWorker = (name: string, text: string | null | undefined) =>
    !text || ofInstances.some((one) => one.name === name && one.text === text) ? [] : trouble(name, text);
  return [
    ...ofInstances,
    ...ofJobs,
    ...scaling.flatMap(({ worker, problem }) => ofWorker(worker, problem)),
    ...queues.flatMap((queue) => ofWorker(queue.worker, troubleOfQueue(queue))),
  ];
}

/** The names of the workers and jobs that are failing. */
export function failingIn(rows: Rows): string[] {
  return [...new Set(troublesIn(rows).map(({ name }) => name))];
}

export function isHealthy(rows: Rows): boolean {
  return troublesIn(rows).length === 0;
}

export function troubleOfQueue(queue: QueueStatus): string | undefined {
  return 'error' in queue ? queue.error : queue.problem;
}
