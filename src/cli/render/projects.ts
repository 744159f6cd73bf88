import { assertLinux } from '../../client/client.ts';
import { listProjects, type Project } from '../../client/projects.ts';
import { EXIT } from '../../core/failure.ts';
import { escapeUnprintable } from '../../core/text.ts';
import type { LocationOptions } from '../../store/location.ts';
import { paint, print, printJson } from '../print.ts';
import { type Column, renderTable } from './table.ts';

const COLUMNS: readonly Column<Project>[] = [
  { title: 'PROJECT', cell: ({ name }) => escapeUnprintable(name) },
  {
    title: 'STATE',
    cell: ({ state, problem }) => (problem ? paint.red : state === 'running' ? paint.green : paint.dim)(state),
  },
  { title: 'PID', side: 'right', cell: ({ pid }) => String(pid ?? '') },
  { title: 'WORKERS', side: 'right', cell: ({ workers }) => (workers ? `${workers.running}/${workers.total}` : '') },
  { title: 'JOBS', side: 'right', cell: ({ jobs }) => String(jobs || '') },
  {
    title: 'CONFIG',
    cell: ({ config, config_exists }) => escapeUnprintable(config) + (config_exists ? '' : ' (gone)'),
  },
  { title: '', cell: ({ problem }) => escapeUnprintable(problem ?? '') },
];

export async function printProjects(options: LocationOptions, json: boolean): Promise<void> {
  assertLinux();
  const projects = await listProjects(options);
  if (json) printJson({ projects });
  else if (projects.length === 0) print('You have started no project on this host.');
  else print(renderTable(COLUMNS, projects, paint.dim).join('\n'));
  if (projects.some(({ problem }) => problem !== null)) process.exitCode = EXIT.failed;
}
