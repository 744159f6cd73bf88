import { render } from 'preact';
import { App } from './app.tsx';
import { takeToken } from './token.ts';

takeToken();
// A link that is pasted into an open tab does not load the page again.
addEventListener('hashchange', takeToken);
document.body.replaceChildren();
render(<App />, document.body);
