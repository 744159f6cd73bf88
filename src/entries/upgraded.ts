import { closeSync, readFileSync } from 'node:fs';
import { StdoutScreen } from '../cli/screen.ts';
import { lastSetup } from '../client/setup.ts';
import { messageOf } from '../core/failure.ts';
import type { Handover } from '../daemon/upgrade.ts';

// What a supervisor turns into for `restart --supervisor`. It first runs this as a child, with the argument `trial`.

process.on('SIGUSR1', () => {});

async function main(argument: string): Promise<void> {
  const daemon = await import('./daemon.ts');
  if (argument === 'trial') {
    const location = JSON.parse(readFileSync(0, 'utf8'));
    await import('./config.ts');
    process.exit(daemon.tryOut(location, await lastSetup(location)));
  }
  const handover: Handover = JSON.parse(readFileSync(`/proc/self/fd/${argument}`, 'utf8'));
  closeSync(Number(argument));
  const { location, isForeground } = handover;
  const setup = await lastSetup(location);
  const screen = isForeground ? new StdoutScreen(setup.config.specs, handover.isRaw) : null;
  screen?.open('');
  await daemon.carryOn({ mode: 'resume', location, setup }, screen, handover);
}

main(process.argv[2] ?? '').catch((error) => {
  process.stderr.write(`${messageOf(error).split('\n')[0]}\n`, () => process.exit(1));
});
