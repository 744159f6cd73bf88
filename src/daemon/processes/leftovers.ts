import { readFileSync } from 'node:fs';
import { listDescriptors, type ProcessInfo, readDescriptor, readProc, unlessGone } from '../../os/procfs.ts';
import { parsePipePath } from '../../store/pipes.ts';
import type { Tree } from './tree.ts';

/** It does what a step in the background has no reason to: leaves the run's session and output, or serves a port. */
export function isDaemon({ pid, session }: ProcessInfo, tree: Tree): boolean {
  const hasOutput = [1, 2].some((fd) => parsePipePath(readDescriptor(pid, fd) ?? ''));
  return (session !== tree.session && !hasOutput) || isListening(pid);
}

/** What is left of a heartbeat loop that was killed. Once nothing waits for it, it can have no effect. */
export function isSleep({ pid }: ProcessInfo): boolean {
  return readProc(`${pid}/comm`) === 'sleep\n';
}

function isListening(pid: number): boolean {
  const targets = new Set(listDescriptors(pid).map((fd) => readDescriptor(pid, fd)));
  if (![...targets].some((target) => target?.startsWith('socket:'))) return false;
  return ['tcp', 'tcp6'].some((name) => {
    const table = unlessGone(() => readFileSync(`/proc/${pid}/net/${name}`, 'latin1')) ?? '';
    // The state 0A is LISTEN, and the inode is the sixth field after it.
    return [...table.matchAll(/ 0A(?: +\S+){5} +(\d+)/g)].some(([, inode]) => targets.has(`socket:[${inode}]`));
  });
}
