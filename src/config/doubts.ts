import { dirname } from 'node:path';
import type { Config, Environment, Spec } from '../core/spec.ts';
import { isShellScript } from './command-line.ts';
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
    if (cause?.startsWith('the script')) warnings.push(`${spec?.name ?? 'on_event'}: ${cause}`);
    else if (cause !== null) reporterOf(spec)(path, cause);
  };
  const logDirCause = whyUnwritable(`${config.logDir}/.log`, 'supervisor');
  reportIf(undefined, ['log_dir'], logDirCause);
  if (logDirCause === null) reportIf(undefined, ['pid_file'], whyUnwritable(config.pidFile, 'supervisor'));
  for (const [index, hook] of config.onEvent.entries())
    if ('argv' in hook)
      reportIf(undefined, ['on_event', index, 'command'], whyCommandFails(hook.argv, dirname(config.file), inherited));
  for (const spec of config.specs) {
    const { argv, cwd, env } = invocationOf(define(spec, inherited), 0, spec.checkVariables);
    const key = spec.scriptArg === null ? 'command' : 'script';
    if (spec.runtime === null) reportIf(spec, [key], whyCommandFails(argv, cwd, env));
    if (spec.restart === 'always' && !spec.queue && isShellScript(argv, 2) && /[^&\\]&$/.test(argv[2]?.trim() ?? ''))
      reportIf(spec, [key], 'with a final &, the shell exits at once and is restarted for ever; remove the &');
    const operator = argv.find((word) => /^(?:&&|\|\|?|\d?>>?(?:&\d|\/.*)?)$/.test(word));
    if (operator) warnings.push(`${spec.name}: no shell reads ${operator}, so the program gets it as an argument`);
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
