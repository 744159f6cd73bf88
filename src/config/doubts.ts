import type { Config, Environment, Spec } from '../core/spec.ts';
import { whyCommandFails } from './command-trouble.ts';
import { define, invocationOf } from './invocation.ts';
import type { Path, Report } from './problems.ts';
import { whyUnwritable } from './runnable.ts';

/**
 * Reports what will not work as written, though a supervisor can run with it. Only `check` asks.
 * Returns warnings, for what a build may yet put right.
 */
export function reportDoubts(config: Config, inherited: Environment, reporterOf: (spec?: Spec) => Report): string[] {
  const warnings: string[] = [];
  const reportIf = (spec: Spec | undefined, path: Path, cause: string | null): void => {
    if (cause?.startsWith('the script')) warnings.push(`${spec?.name}: ${cause}`);
    else if (cause !== null) reporterOf(spec)(path, cause);
  };
  const logDirCause = whyUnwritable(`${config.logDir}/.log`, 'supervisor');
  reportIf(undefined, ['log_dir'], logDirCause);
  if (logDirCause === null) reportIf(undefined, ['pid_file'], whyUnwritable(config.pidFile, 'supervisor'));
  for (const spec of config.specs) {
    const { argv, cwd, env } = invocationOf(define(spec, inherited), 0, spec.checkVariables);
    if (spec.scriptArg === null) reportIf(spec, ['command'], whyCommandFails(argv, cwd, env));
    for (const [key, check] of Object.entries({ ready: spec.ready, health: spec.health }))
      if (check?.kind === 'command')
        reportIf(spec, [key, 'command'], whyCommandFails(check.argv, cwd, { ...env, WORKER_PID: '1' }));
    for (const [key, file] of Object.entries({ file: spec.log.file, stderr_file: spec.log.stderrFile }))
      if (file !== null && logDirCause === null) reportIf(spec, ['log', key], whyUnwritable(file, 'supervisor'));
    if (spec.essential && spec.restart === 'always' && spec.maxRestarts === null)
      reportIf(
        spec,
        ['essential'],
        'this worker is restarted for ever, so it never ends for good; set "restart" or "max_restarts"',
      );
  }
  return warnings;
}
