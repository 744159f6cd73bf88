import { existsSync } from 'node:fs';
import { noAnswerOf } from '../control/call.ts';
import { failingIn } from '../core/failing.ts';
import { attempt, messageOf } from '../core/failure.ts';
import { projectName } from '../core/paths.ts';
import { countInstances, type Status } from '../core/status.ts';
import { listSome, plural } from '../core/text.ts';
import { assertAnswers } from '../os/mounts.ts';
import {
  isStoppedOnPurpose,
  knownLocations,
  type Location,
  type LocationOptions,
  statePath,
} from '../store/location.ts';
import { listPipes, pipesDir, survivorOf } from '../store/pipes.ts';
import { Client } from './client.ts';

/** An entry of `list --json`, hence its spelling. */
export interface Project {
  readonly name: string;
  /** `down`: it was not stopped, yet has no supervisor. `deleted`: only its state is left. */
  readonly state: 'running' | 'paused' | 'failing' | 'unresponsive' | 'down' | 'stopped' | 'deleted';
  /** Set exactly when it needs attention. */
  readonly problem: string | null;
  readonly pid: number | null;
  /** Null unless a supervisor has answered. */
  readonly workers: { readonly running: number; readonly total: number } | null;
  readonly jobs: number | null;
  readonly config: string;
  readonly config_exists: boolean;
  readonly state_dir: string;
}

type Health = Pick<Project, 'state'> & Partial<Project>;

const PATIENCE_MS = 3000;

/** This user's projects, by name. All are asked at once, so that frozen ones share a single wait. */
export async function listProjects(options: LocationOptions = {}): Promise<Project[]> {
  // Looking at a mount that hangs blocks for a while, which must not count against the supervisors.
  const known = knownLocations(options).map((location) => ({ location, exists: mayExist(location.configFile) }));
  const projects = await Promise.all(
    known.map(async ({ location, exists }): Promise<Project> => {
      const { state, ...details } = await healthOf(location, exists).catch(
        (error): Health => ({
          state: 'unresponsive',
          problem: noAnswerOf(error) ? 'its supervisor does not answer' : messageOf(error),
        }),
      );
      const { configFile: config, stateDir: state_dir } = location;
      const unknown = { problem: null, pid: null, workers: null, jobs: null };
      return { name: projectName(config), state, ...unknown, ...details, config, config_exists: exists, state_dir };
    }),
  );
  const keyOf = ({ name, config }: Project): string => `${name}\0${config}`;
  return projects.sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
}

function mayExist(file: string): boolean {
  const exists = attempt(() => {
    assertAnswers(file);
    return existsSync(file);
  });
  return exists ?? true;
}

async function healthOf(location: Location, configExists: boolean): Promise<Health> {
  const { stateDir } = location;
  const status = await new Client(location)
    .call('status', { names: [] }, { patienceMs: PATIENCE_MS })
    .catch((error) => {
      if (noAnswerOf(error) !== 'absent') throw error;
    });
  if (status?.running) return healthIn(status);
  // An attendant answers too, and looks after the run that it has started.
  const left = status ? 0 : listPipes(pipesDir(stateDir)).filter((pipe) => survivorOf(pipe).alive).length;
  if (left > 0) return { state: 'down', problem: `${plural(left, 'process')} left unsupervised` };
  if (!configExists) return { state: 'deleted' };
  const wasStarted = existsSync(statePath(stateDir, 'setup')) && !isStoppedOnPurpose(stateDir);
  return wasStarted ? { state: 'down', problem: 'its supervisor has ended without a "stop"' } : { state: 'stopped' };
}

function healthIn(status: Status): Health {
  const { pid, workers, jobs, paused_since } = status;
  const failing = failingIn(status);
  const isWell = failing.length === 0;
  return {
    state: !isWell ? 'failing' : paused_since ? 'paused' : 'running',
    problem: isWell ? null : `failing: ${listSome(failing)}`,
    pid,
    workers: countInstances(workers),
    jobs: jobs.length,
  };
}
