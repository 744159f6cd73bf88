import { statSync } from 'node:fs';
import { type Config, type Spec, SUPERVISOR_LABEL } from '../core/spec.ts';
import type { Writer } from '../logs/read/source.ts';
import { type Location, statePath } from '../store/location.ts';
import { journalFile, loadSetup } from '../store/setup.ts';

/** The supervisor comes last, so that within one millisecond an exit follows the worker's last words. */
export function writersOf(config: Config): Writer[] {
  return [
    ...config.specs,
    { name: SUPERVISOR_LABEL, log: { file: journalFile(config), stderrFile: null, timestamps: true } },
  ];
}

/** Gives the supervisor's config if a start or reload has saved one since this was made or last called. */
export function configUpdates({ stateDir }: Location): () => Config | undefined {
  const savedAt = (): number | undefined => statSync(statePath(stateDir, 'setup'), { throwIfNoEntry: false })?.ctimeMs;
  let known = savedAt();
  return () => {
    const before = known;
    known = savedAt();
    return known === before ? undefined : loadSetup(stateDir)?.config;
  };
}

export function isDiscarded({ log }: Spec): boolean {
  return log.file === '/dev/null' && log.stderrFile === null;
}
