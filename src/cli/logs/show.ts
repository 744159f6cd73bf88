import { Client } from '../../client/client.ts';
import { configUpdates, isDiscarded, writersOf } from '../../client/log-writers.ts';
import { lastConfig } from '../../client/setup.ts';
import { targetsIn } from '../../config/targets.ts';
import { EXIT, Failure } from '../../core/failure.ts';
import { expandLabels } from '../../core/name-pattern.ts';
import { type Config, mostInstances, parseLabel, type Spec, SUPERVISOR_LABEL } from '../../core/spec.ts';
import { listSome } from '../../core/text.ts';
import { FileWatcher } from '../../logs/read/file-watcher.ts';
import { compileGrep } from '../../logs/read/grep.ts';
import { LogSet } from '../../logs/read/log-set.ts';
import { type Source, sourcesFor } from '../../logs/read/source.ts';
import { monotonicMs } from '../../os/clock.ts';
import type { Location } from '../../store/location.ts';
import { warn } from '../print.ts';
import { widestLabel } from '../render/label.ts';
import { type Format, JSON_FORMAT, printLines, storedFormat, terminalFormat } from './output.ts';
import { parseSince } from './since.ts';

export interface LogsFlags {
  readonly follow?: true;
  readonly lines?: number;
  readonly since?: string;
  readonly grep?: string;
  readonly ignoreCase?: true;
  readonly json?: true;
}

const LINES_BEFORE_FOLLOWING = 10;
const LINES_ON_TERMINAL = 200;
/** For what no watch reports: a reload, a new folder, a network file system. */
const SWEEP_MS = 500;

export async function showLogs(location: Location, typed: readonly string[], flags: LogsFlags): Promise<void> {
  const startedAt = new Date();
  const sinceMs = flags.since === undefined ? undefined : parseSince(flags.since, startedAt);
  if (flags.ignoreCase && flags.grep === undefined) throw new Failure('-i goes with --grep', EXIT.usage);
  const matches = flags.grep === undefined ? undefined : compileGrep(flags.grep, flags.ignoreCase ?? false);
  const labelsIn = ({ specs }: Config): string[] => {
    const labels = expandLabels(
      typed,
      specs.map(({ name }) => name),
    );
    // No labels would mean all, where a reload has removed what a pattern matched.
    return labels.length > 0 ? labels : [...typed];
  };
  const sourcesIn = (one: Config): Source[] =>
    sourcesFor(writersOf(one), labelsIn(one)).map((source) => ({ ...source, matches }));
  const newConfig = configUpdates(location);
  const config = await lastConfig(location);
  const labels = labelsIn(config);
  const names = typed.filter((label) => label !== SUPERVISOR_LABEL);
  try {
    targetsIn(config, names);
  } catch (error) {
    // `scale` may have added the instance.
    await new Client(location).status(names).catch(() => Promise.reject(error));
  }
  for (const caveat of caveatsFor(config.specs, labels, sinceMs !== undefined)) warn(caveat, 'note:');

  const logs = new LogSet((message) => {
    warn(message);
    process.exitCode = EXIT.failed;
  });
  logs.include(sourcesIn(config), sinceMs);
  // Otherwise an empty log would pass for a quiet worker.
  if (logs.isEmpty) await new Client(location).reach();

  const { isTTY } = process.stdout;
  const usualCount = flags.follow ? LINES_BEFORE_FOLLOWING : isTTY ? LINES_ON_TERMINAL : Number.POSITIVE_INFINITY;
  const count = flags.lines ?? (sinceMs === undefined ? usualCount : Number.POSITIVE_INFINITY);
  const hasMore = Number.isFinite(count) && logs.skipAllButLines(count);
  const format = flags.json ? JSON_FORMAT : formatFor(config, labels);
  const printed = await printLines(logs.read(), format);

  if (flags.follow) {
    await follow(logs, format, () => {
      const next = newConfig();
      if (next) logs.include(sourcesIn(next), startedAt.getTime());
    });
  } else if (hasMore && flags.lines === undefined) {
    warn(`these are the last ${count} lines. For more, give -n or --since.`, 'note:');
  } else if (isTTY && printed === 0 && !hasMore && !process.exitCode) {
    warn(
      `nothing ${matches ? 'that matches ' : ''}has been logged ${sinceMs === undefined ? 'yet' : 'in that time'}`,
      'note:',
    );
  }
}

async function follow(logs: LogSet, format: Format, includeNewLogs: () => void): Promise<never> {
  const changes = new FileWatcher();
  try {
    for (;;) {
      includeNewLogs();
      changes.watch(logs.paths);
      logs.refresh();
      const sweepAt = monotonicMs() + SWEEP_MS;
      do {
        await printLines(logs.read(), format);
        logs.refresh(await changes.next(Math.max(0, sweepAt - monotonicMs())));
      } while (monotonicMs() < sweepAt);
    }
  } finally {
    changes.close();
  }
}

function formatFor({ specs }: Config, labels: readonly string[]): Format {
  const names = new Set(labels.map((label) => parseLabel(label).name));
  if (!process.stdout.isTTY) return storedFormat(names.size === 1);
  const isShown = (name: string): boolean => names.size === 0 || names.has(name);
  const ownWidth = isShown(SUPERVISOR_LABEL) ? SUPERVISOR_LABEL.length : 0;
  return terminalFormat(Math.max(ownWidth, widestLabel(specs.filter(({ name }) => isShown(name)))));
}

/** Notes on log settings that limit what can be shown. */
function caveatsFor(specs: readonly Spec[], labels: readonly string[], hasSince: boolean): string[] {
  const chosen = labels.map(parseLabel);
  const named = specs.filter((spec) => chosen.some(({ name }) => name === spec.name));
  const isBare = ({ log }: Spec): boolean => !log.timestamps;
  const isNamedByInstance = (spec: Spec): boolean =>
    mostInstances(spec) > 1 && chosen.some(({ name, instance }) => name === spec.name && instance !== null);
  const about = (those: readonly Spec[], text: string): string[] =>
    those.length === 0 ? [] : [`${listSome(those.map(({ name }) => name))}: ${text}`];
  return [
    ...about(named.filter(isDiscarded), 'the log is /dev/null, so no output is kept'),
    ...about(
      named.filter(isBare).filter(isNamedByInstance),
      'with "timestamps: false" lines have no label, so all instances are shown',
    ),
    ...about(
      hasSince ? (labels.length > 0 ? named : specs).filter((spec) => isBare(spec) && !isDiscarded(spec)) : [],
      'with "timestamps: false" lines have no time, so --since goes by when each file was last written',
    ),
  ];
}
