import { useEffect, useState } from 'preact/hooks';

export type Parameters = Readonly<Record<string, string | number | undefined>>;

/** From an address such as `#/workers/orders?range=24h`. */
export interface Route {
  readonly screen: string;
  readonly name: string;
  readonly query: Readonly<Partial<Record<string, string>>>;
}

function currentRoute(): Route {
  const [, screen = '', name = '', search = ''] = /^#\/([^/?]*)\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  // This decoder, unlike decodeURIComponent, takes an address that was cut short.
  const decoded = new URLSearchParams(`name=${name}`).get('name') ?? '';
  return { screen, name: decoded, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const update = (): void => setRoute(currentRoute());
    addEventListener('hashchange', update);
    update();
    return () => removeEventListener('hashchange', update);
  }, []);
  return route;
}

/** It stays in the current project unless it names another. */
export function queryString(parameters: Parameters): string {
  const all = Object.entries({ project: currentRoute().query.project, ...parameters });
  const text = String(new URLSearchParams(all.flatMap(([key, value]) => (value ? [[key, String(value)]] : []))));
  return text && `?${text}`;
}

export function hrefOf(screen: string, name = '', parameters: Parameters = {}): string {
  return `#/${screen}${name && `/${encodeURIComponent(name)}`}${queryString(parameters)}`;
}

/** The current view, with some of its parameters changed. */
export function hrefWith(changes: Parameters): string {
  const { screen, name, query } = currentRoute();
  return hrefOf(screen, name, { ...query, ...changes });
}
