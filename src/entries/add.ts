import { dirname } from 'node:path';
import { add, type Edit } from '../cli/add/add.ts';
import { parseYaml } from '../config/document.ts';
import { insertEntry } from '../config/insert-entry.ts';
import { EXIT, Failure, messageOf } from '../core/failure.ts';
import { entryOf, type TypedCommand } from '../import/typed-command.ts';
import type { Location } from '../store/location.ts';
import { logicalPath } from '../store/paths.ts';

/** `named` is the config as the shell reaches it, which the supervisor may know by another path. */
export async function addTyped(
  location: Location,
  named: string,
  typed: TypedCommand,
  applies: boolean,
): Promise<void> {
  const { loadConfig } = await import('./config.ts');
  const { configFile: file, stateDir } = location;
  const edit: Edit = (source, env) => {
    const [mark = ''] = /^\ufeff?/.exec(source) ?? [];
    const before = source.slice(mark.length);
    const document = parseYaml(before, file);
    const hasDefault = Boolean(Object(document.data).defaults?.cwd);
    const entry = entryOf(typed, { shell: logicalPath('.'), config: dirname(named), hasDefault });
    const text = insertEntry(before, file, entry, document);
    try {
      const { config, assertRunnable } = loadConfig({ file, env, stateDir, text });
      const added = config.specs.filter(({ name }) => name === typed.name.normalize());
      if (added.length === 0) throw new Error('a name cannot begin with "x-", which marks a key to pass over');
      assertRunnable(added);
    } catch (error) {
      throw new Failure(`nothing was added, as the config would not be valid:\n${messageOf(error)}`, EXIT.usage);
    }
    return { text: mark + text, yaml: entry.yaml };
  };
  await add(location, typed.name.normalize(), edit, applies);
}
