import { logicalPath } from '../../store/paths.ts';

/** Node and this package by their full paths, for cron and systemd, which have their own PATH. */
export function ownCommand(): string[] {
  const [program = '', cwd] = [process.argv[1], `${process.cwd()}/`];
  // Through the same symlinks as the shell's folder, so that it outlives the release that it was printed from.
  return [process.execPath, program.startsWith(cwd) ? logicalPath(program.slice(cwd.length)) : program];
}
