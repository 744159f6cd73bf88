import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

function attempt(read) {
  try {
    return read();
  } catch {
    return '';
  }
}

export const readProc = (pid, file) => attempt(() => readFileSync(`/proc/${pid}/${file}`, 'utf8'));

/** A process shows as a zombie once its first thread has ended, while the others may still hold its files. */
export function isAlive(pid) {
  return /^State:\t[^ZX]|^Threads:\t(?![01]$)/m.test(readProc(pid, 'status'));
}

export function kill(pid, signal = 'SIGKILL') {
  if (!(pid > 1)) throw new Error(`${pid} is no pid to signal`);
  return attempt(() => process.kill(pid, signal));
}

export const parentOf = (pid) => Number(/^PPid:\t(\d+)/m.exec(readProc(pid, 'status'))?.[1]);

export function environmentOf(pid) {
  return Object.fromEntries(
    readProc(pid, 'environ')
      .split('\0')
      .filter(Boolean)
      .map((entry) => entry.split(/=(.*)/s, 2)),
  );
}

/** Those that a test started in its own temporary folder, known by a variable or, if they cleared it, by their cwd. */
export function processesOf(base) {
  const belongs = (pid) =>
    environmentOf(pid).TEST_PROJECT === base ||
    `${attempt(() => readlinkSync(`/proc/${pid}/cwd`))}/`.startsWith(`${base}/`);
  return readdirSync('/proc')
    .map(Number)
    .filter((pid) => pid && belongs(pid) && isAlive(pid));
}
