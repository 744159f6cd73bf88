import type { Command } from 'commander';
import { loadFile, PROGRAM_DIR } from '../../client/setup.ts';
import { formatMoment } from '../../client/time.ts';
import { withOwnPrograms } from '../../config/invocation.ts';
import type { Loaded } from '../../config/load.ts';
import { secretsInCommands } from '../../core/check-secrets.ts';
import { hideValues, secretsIn } from '../../core/secrets.ts';
import { shownCommand } from '../../core/shown-command.ts';
import { type Config, type Spec, withInstanceVariable } from '../../core/spec.ts';
import { plainText, plural, snakeCase } from '../../core/text.ts';
import { examples, locationOf, namedConfig } from '../context.ts';
import { paint, print, printJson, warn } from '../print.ts';
import { warnAboutRedis } from '../redis-warnings.ts';

export function addCheckCommand(program: Command): void {
  program
    .command('check')
    .summary('validate the config')
    .description('Validate the config, including that its programs, folders and users exist. Nothing is started.')
    .option('--json', 'print the resolved settings, with *** for values of env files and those named like secrets')
    .addHelpText('after', examples('check', 'check --json -c /srv/shop/supervisor.yaml'))
    .action(async (flags: { json?: true }, command: Command) => {
      const loaded = await loadFile({ ...locationOf(command), configFile: namedConfig(command) });
      loaded.assertRunnable(loaded.config.specs);
      for (const warning of loaded.assertWorkable()) warn(plainText(warning), 'warning:');
      await warnAboutRedis(loaded.config);
      const { compileSchedule } = await import('../../entries/config.ts');
      const nextRuns = ({ job, restartAt }: Spec): string[] => {
        const runs = (job ? [job] : restartAt).flatMap(({ schedule, timezone }) => {
          if (schedule === null) return [];
          const nextSlot = compileSchedule(schedule, timezone);
          const slots: number[] = [];
          for (let at = nextSlot(Date.now()); at !== null && slots.push(at) < 3; at = nextSlot(at));
          return slots.map((at) => new Date(at).toISOString());
        });
        return [...new Set(runs)].sort().slice(0, 3);
      };
      if (flags.json) printJson(resolvedSettings(loaded, nextRuns));
      else print(summary(loaded.config, nextRuns));
    });
}

function summary({ file, specs }: Config, nextRuns: (spec: Spec) => string[]): string {
  const [workers, jobs] = [specs.filter(({ job }) => !job), specs.filter(({ job }) => job)];
  const processes = workers.reduce((sum, { instances }) => sum + instances, 0);
  return [
    `${plainText(file)} ${paint.green('is valid')}: ${plural(workers.length, 'worker')} (${plural(processes, 'process')}), ${plural(jobs.length, 'job')}`,
    ...workers
      .filter(({ restartAt }) => restartAt.length > 0)
      .map((spec) => `  ${spec.name} restarts next at ${nextRuns(spec).map(formatMoment).join(', ')}`),
    ...jobs.map(
      (spec) =>
        `  ${spec.name} runs ${spec.job?.schedule ? `next at ${nextRuns(spec).map(formatMoment).join(', ')}` : 'only by "run"'}`,
    ),
  ].join('\n');
}

function resolvedSettings({ config, secrets }: Loaded, nextRuns: (spec: Spec) => string[]): object {
  const { specs, sources: _, file, redisUrl, onEvent, ...topLevel } = config;
  const settingsOf = (spec: Spec): [string, unknown] => {
    const {
      name,
      runtime,
      addsTsx,
      redisUrl,
      isStopSignalGiven,
      scriptArg,
      fileArgs,
      checkVariables,
      secretsInArgv,
      job,
      env,
      user,
      ...rest
    } = spec;
    const { fileEnv = {}, substituted = [] } = secrets.byName.get(name) ?? {};
    const isFromFile = ([key, value]: [string, string]): boolean => fileEnv[key] === value;
    const typed = Object.fromEntries(Object.entries(env).filter((variable) => !isFromFile(variable)));
    const hidden = [...secrets.top, ...substituted, ...secretsIn(typed), ...secretsInCommands(spec)];
    const settings = {
      ...rest,
      argv: shownCommand(withOwnPrograms(spec, spec.argv, PROGRAM_DIR), secretsIn(env), secretsInArgv),
      user: user?.name ?? null,
      ...(job ? { ...job, nextRuns: nextRuns(spec) } : { nextRestarts: nextRuns(spec) }),
    };
    const variables = Object.entries(env).map(([key, value]) => [
      key,
      isFromFile([key, value]) || hidden.includes(value) ? '***' : publicForm(value, hidden),
    ]);
    return [name, { ...(publicForm(settings, hidden) as object), env: Object.fromEntries(variables) }];
  };
  return {
    ...(publicForm({ config: file, ...topLevel, redis: redisUrl, onEvent }, secrets.top) as object),
    workers: Object.fromEntries(specs.filter(({ job }) => !job).map(settingsOf)),
    jobs: Object.fromEntries(specs.filter(({ job }) => job).map(settingsOf)),
  };
}

function publicForm(value: unknown, hidden: readonly string[]): unknown {
  if (typeof value === 'string') return withInstanceVariable(hideValues(value, hidden));
  if (Array.isArray(value)) return value.map((item) => publicForm(item, hidden));
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).map(([key, item]) => [
    snakeCase(key),
    publicForm(key === 'argv' ? shownCommand(item, hidden, []) : item, hidden),
  ]);
  return Object.fromEntries(entries);
}
