import { renameSync, symlinkSync } from 'node:fs';
import { basename } from 'node:path';

export const CURRENT = { cwd: 'current' };

/** Writes a release with its config, and points `current` at it. */
export function release(project, name, config, files = {}) {
  for (const [file, content] of Object.entries(files)) project.write(`releases/${name}/${file}`, content);
  project.configure(config, `releases/${name}/supervisor.yaml`);
  symlinkSync(`releases/${name}`, project.path('next'));
  renameSync(project.path('next'), project.path('current'));
}

/** Such as `a.0 r1`, for each worker that has a process. */
export async function releasesOf(project) {
  const { workers } = await project.status(CURRENT);
  return workers.filter(({ pid }) => pid).map((one) => `${one.name}.${one.instance} ${basename(one.release)}`);
}
