export const NO_FILE = '/dev/null';
export const CONSOLE_NOTE = '"start" shows all output, labelled, and keeps it for "logs" too';

/** Containers name their own output as the log file. */
export function isConsole(path: string): boolean {
  return /^\/(?:dev\/(?:std|fd\/|console$|tty$)|proc\/)/.test(path);
}
