import { preload } from '../server/preload.ts';

preload();
