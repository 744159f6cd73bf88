import { call } from '../../control/call.ts';
import { isInUse, isStoppedOnPurpose, locate, statePath } from '../../store/location.ts';

/** A slower answer is left to the full watchdog. */
const FIRST_PATIENCE_MS = 2000;

/** Whether these arguments are a plain `watchdog`, with nothing for it to do. */
export async function isWatchdogNoOp(args: readonly string[]): Promise<boolean> {
  const rest = [...args];
  const take = (...flags: string[]): string | undefined => {
    const index = rest.findIndex((arg) => flags.includes(arg));
    return index < 0 || index === rest.length - 1 ? undefined : rest.splice(index, 2)[1];
  };
  const options = { config: take('-c', '--config'), stateDir: take('--state-dir') };
  if (rest.length !== 1 || rest[0] !== 'watchdog') return false;
  try {
    const { stateDir } = locate(options);
    if (!isInUse(stateDir)) return isStoppedOnPurpose(stateDir);
    const { role } = await call(statePath(stateDir, 'socket'), 'ping', {}, { patienceMs: FIRST_PATIENCE_MS });
    return role !== 'attending';
  } catch {
    return false;
  }
}
