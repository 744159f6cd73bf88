import { closeSync, openSync } from 'node:fs';
import { close, fcntl, libc } from './libc.ts';
import { listDescriptors } from './procfs.ts';

export const dup2 = libc('int dup2(int from, int to)');
const F_GETFD = 1;
const F_SETFD = 2;
const FD_CLOEXEC = 1;

/** Those that the caller left open, such as a deploy script's `flock 200`. Node's own are close-on-exec. */
function inheritedDescriptors(): number[] {
  return listDescriptors(process.pid).filter((fd) => fd > 2 && fcntl(fd, F_GETFD, 0) === 0);
}

export function closeInheritedDescriptors(): void {
  for (const fd of inheritedDescriptors()) close(fd);
}

export function keepInheritedDescriptorsFromChildren(): void {
  for (const fd of inheritedDescriptors()) fcntl(fd, F_SETFD, FD_CLOEXEC);
}

/** Whatever is started during `work` inherits these. */
export function whileInherited<Result>(descriptors: readonly number[], work: () => Result): Result {
  for (const fd of descriptors) fcntl(fd, F_SETFD, 0);
  try {
    return work();
  } finally {
    for (const fd of descriptors) fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
}

/** For when their reader has gone. A library's warning would otherwise be an error. */
export function silenceStandardStreams(): void {
  const nowhere = openSync('/dev/null', 'w');
  for (const fd of [1, 2]) dup2(nowhere, fd);
  closeSync(nowhere);
}
