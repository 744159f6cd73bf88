import type { Command } from 'commander';
import { loadFile } from '../client/setup.ts';
import { EXIT, Failure } from '../core/failure.ts';
import type { QueueSpec } from '../core/queue-spec.ts';
import type { Environment } from '../core/spec.ts';
import { loadSetup } from '../store/setup.ts';
import { locationOf } from './context.ts';

export function addRedisOption(command: Command): Command {
  return command.option('--redis <url>', 'the Redis to use; then no config file is read');
}

/** From `--redis`, or from the file, with the last start's variables where this shell lacks them. */
export async function redisSettingsOf(command: Command): Promise<{ redisUrl: string; queues: QueueSpec[] }> {
  const { redis } = command.opts<{ redis?: string }>();
  if (redis !== undefined) return { redisUrl: redis, queues: [] };
  const location = locationOf(command);
  const { config } = await loadFile(location, { ...loadSetup(location.stateDir)?.env, ...process.env } as Environment);
  if (config.redisUrl === null)
    throw new Failure('The config file has no "redis" key. Add it, or give --redis URL.', EXIT.usage);
  return { redisUrl: config.redisUrl, queues: config.specs.flatMap(({ queue }) => queue ?? []) };
}
