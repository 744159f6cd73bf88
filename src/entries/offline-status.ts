export { offlineRows } from '../client/offline-status.ts';
