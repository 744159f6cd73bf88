import { existsSync } from 'node:fs';
import { Client } from '../client/client.ts';
import { activate, untilSettled } from '../client/launch.ts';
import { lastSetup } from '../client/setup.ts';
import type { Boot } from '../control/requests.ts';
import type { Succession } from '../daemon/standby.ts';
import { findHolder } from '../store/holder.ts';
import { isInUse, privateDir } from '../store/location.ts';

// What a standby starts when its supervisor has died. Any exit code but 0 makes the standby try again.

process.on('SIGUSR1', () => {});
const succession: Succession = JSON.parse(process.argv[2] ?? '');
const { location } = succession;
const [deaths, mustStop] = [Number(process.argv[3]), process.argv[4] === 'stop'];

/** Undefined while a supervisor that has come first does not answer yet. Until it does, the standby keeps the FIFOs. */
async function takeOver(): Promise<'supervising' | 'not needed' | undefined> {
  const { stateDir, configFile } = location;
  if (existsSync(privateDir(stateDir)) ? !isInUse(stateDir) : !existsSync(configFile)) return 'not needed';
  const boot: Boot = { mode: 'recover', location, setup: await lastSetup(location), complaint: null };
  const { succeed } = await import('./daemon.ts');
  if (await succeed(boot, succession, deaths, mustStop)) return 'supervising';
  const client = new Client(location);
  const role = (await client.ping())?.role;
  if (role === 'attending' && !mustStop) return (await activate(client, boot)) && 'not needed';
  return role || findHolder(location)?.isOurs === false ? 'not needed' : undefined;
}

untilSettled(takeOver).then(
  (result) => result === 'supervising' || process.exit(0),
  () => process.exit(1),
);
