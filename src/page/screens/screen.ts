import type { Summary } from '../../web/api.ts';
import type { Route } from '../route.ts';

export interface ScreenProps extends Pick<Route, 'name' | 'query'> {
  readonly summary: Summary;
}
