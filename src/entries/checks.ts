export { awaitReadiness, checkHealth } from '../daemon/instances/checks.ts';
export { RunSockets } from '../daemon/instances/run-sockets.ts';
