import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../client/client.ts';
import { activate, launchDetached, untilGone, untilSettled } from '../../client/launch.ts';
import { freshSetup } from '../../client/setup.ts';
import type { Boot } from '../../control/requests.ts';
import { messageOf } from '../../core/failure.ts';
import type { Environment } from '../../core/spec.ts';
import { plainText, plural } from '../../core/text.ts';
import { readLiving, sendSignal } from '../../os/procfs.ts';
import { findHolder, type Holder, rouse } from '../../store/holder.ts';
import { isInUse, isStoppedOnPurpose, type Location } from '../../store/location.ts';
import { loadSetup, type Setup } from '../../store/setup.ts';
import { print, warn } from '../print.ts';

const PATIENCE_MS = 30_000;
const ASK_AGAIN_MS = 50;

/** All that the watchdog does beyond its no-op. Whatever it prints, cron mails. */
export async function revive(connect: () => Client): Promise<void> {
  await untilSettled(async () => {
    const client = connect();
    const { location } = client;
    const { stateDir } = location;
    const holder = findHolder(location);
    if (holder && !holder.isOurs) return true;
    const role = holder && (await roleOf(client, holder));
    if (role === 'supervising' || role === 'stopping') return true;
    if (isStoppedOnPurpose(stateDir) && (role === 'attending' || !isInUse(stateDir))) return true;

    const saved = loadSetup(stateDir);
    const prepare = (): Promise<Boot> => recoveryBoot(location, saved);
    if (role === 'attending') return activate(client, await prepare());
    const launched = await launchDetached(saved?.env ?? (process.env as Environment), prepare);
    if (!launched) return undefined;
    if (!isStoppedOnPurpose(stateDir))
      print(
        `started the supervisor of ${plainText(location.configFile)} (pid ${launched.pid}); it adopted ${plural(launched.adopted, 'process')}`,
      );
    return true;
  });
}

/** Null once the holder is gone. One that stays silent is killed, which its workers do not notice. */
async function roleOf(client: Client, holder: Holder): Promise<string | null> {
  const giveUpAt = PATIENCE_MS + performance.now();
  while (readLiving(holder)) {
    const patienceMs = giveUpAt - performance.now();
    if (patienceMs <= 0) {
      warn(`the supervisor (pid ${holder.pid}) has not answered for 30 s, and is replaced`, 'warning:');
      sendSignal(holder.pid, 'SIGKILL');
      await untilGone(holder);
      break;
    }
    const answer = await client.ping({ patienceMs }).catch(() => null);
    if (answer) return answer.role;
    rouse(holder);
    await sleep(ASK_AGAIN_MS);
  }
  return null;
}

async function recoveryBoot(location: Location, saved: Setup | null): Promise<Boot> {
  try {
    return { mode: 'recover', location, setup: await freshSetup(location, saved ?? undefined), complaint: null };
  } catch (error) {
    if (!saved) throw error;
    warn(`using the last good config, because of this:\n${messageOf(error)}`, 'warning:');
    const { config, env, umask } = saved;
    return { mode: 'recover', location, setup: { config, env, umask }, complaint: messageOf(error) };
  }
}
