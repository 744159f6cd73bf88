export { offlineRows, offlineRun } from '../client/offline-status.ts';
