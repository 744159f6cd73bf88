export { assertRunnable, becomeCommand, becomeWorker } from '../daemon/on-terminal.ts';
