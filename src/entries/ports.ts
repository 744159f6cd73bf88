export { lendSockets } from '../daemon/ports/lend.ts';
export { Ports } from '../daemon/ports/ports.ts';
