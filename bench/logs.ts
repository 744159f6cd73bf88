import { once } from 'node:events';
import { closeSync, fstatSync, openSync, readSync, statSync, watch } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../test/support/until.ts';
import { compare } from './compare.ts';
import { type Contender, ownProcesses, startUp, type Workload } from './contenders.ts';
import { cpuMs } from './idle.ts';
import { median, type Row } from './rows.ts';
import type { Site } from './site.ts';

const CHATTERS = 20;
const LINES_A_SECOND = 500;
const CHAT_SECONDS = 4;

// All start when the file `go` is there, so that no supervisor's start is counted.
const CHATTER = `#!/usr/bin/php
<?php
file_put_contents(getenv('REPORT'), "up\\n");
while (!file_exists(getenv('HOME') . '/go')) usleep(20000);
$start = microtime(true);
for ($line = 1; $line <= ${LINES_A_SECOND * CHAT_SECONDS}; $line++) {
    echo "charged order $line of customer 1041 in 12 ms\\n";
    usleep((int) max(0, ($start + $line / ${LINES_A_SECOND} - microtime(true)) * 1e6));
}
file_put_contents(getenv('REPORT'), "done\\n");
sleep(99999);
`;

export async function chatterRows(): Promise<Row[]> {
  return [...(await compare(3, 'µs', timeChatter)), ...(await compare(1, 'ms', timeQuietLine))];
}

async function timeChatter(site: Site, contender: Contender): Promise<Record<string, number>> {
  await startUp(site, contender, { count: CHATTERS, program: site.write('chatter', CHATTER), log: 'stamped' });
  await sleep(1200);
  const pids = ownProcesses(site, contender);
  const before = cpuMs(pids);
  site.write('go', '');
  await site.untilReports(2 * CHATTERS);
  await sleep(100);
  return {
    [`${CHATTERS} workers that each print ${LINES_A_SECOND} lines a second: CPU a line`]:
      ((cpuMs(pids) - before) * 1000) / (CHATTERS * LINES_A_SECOND * CHAT_SECONDS),
  };
}

async function timeQuietLine(site: Site, contender: Contender): Promise<Record<string, number>> {
  await site.time(['mkfifo', 'input']);
  const program = site.write('echoer', '#!/bin/sh\necho up\necho $$ > "$REPORT"\nexec cat 0<> "$HOME/input"\n');
  const { logFile } = await startUp(site, contender, { count: 1, program, log: 'stamped' });
  await until(() => statSync(logFile, { throwIfNoEntry: false })?.size);
  const delays: number[] = [];
  while (delays.length < 15) {
    await sleep(150);
    const watcher = watch(logFile);
    const printedAt = performance.now();
    site.write('input', 'a line\n');
    await once(watcher, 'change');
    delays.push(performance.now() - printedAt);
    watcher.close();
  }
  return { "A quiet worker's line, until it is in the log": median(delays) };
}

export async function floodRows(): Promise<Row[]> {
  const flood = (measure: string, log: Workload['log']): Promise<Row[]> =>
    compare(5, 'MB/s', async (site, contender) => {
      // A virtual machine pays for the first touch of a page, which would fall on whoever came first.
      await site.time(['sh', '-c', 'dd if=/dev/zero of=warm bs=1M count=400; rm warm']);
      const lines = site.write('lines', `${'x'.repeat(99)}\n`.repeat(100_000));
      const program = site.write(
        'flood',
        `#!/bin/sh\nsleep 1.2\necho $$ > "$REPORT"\ncat ${`${lines} `.repeat(20)}\necho END\nexec sleep 99999\n`,
      );
      const { logFile } = await startUp(site, contender, { count: 1, program, log });
      const startedAt = performance.now();
      while (!endsWith(logFile, 'END\n')) await sleep(2);
      return { [measure]: 200_000 / (performance.now() - startedAt) };
    });
  return [
    ...(await flood('A flood of 200 MB, with timestamps', 'stamped')),
    ...(await flood('A flood of 200 MB, without timestamps', 'bare')),
  ];
}

function endsWith(file: string, text: string): boolean {
  try {
    const [fd, tail] = [openSync(file, 'r'), Buffer.alloc(text.length)];
    readSync(fd, tail, 0, tail.length, Math.max(0, fstatSync(fd).size - tail.length));
    closeSync(fd);
    return tail.toString() === text;
  } catch {
    // It is being rotated.
    return false;
  }
}
